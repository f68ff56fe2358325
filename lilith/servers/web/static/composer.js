// The box that a question is typed in. Its words are kept until the server has them.

import {Attachments} from "./attachments.js";
import {clearCheck, toggleCheck} from "./check.js";
import {element, post, Problem, recall, remember, say, thread, Unreachable} from "./page.js";

const box = element("question"), note = element("note"), plan = element("plan");
const newRunId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(6)), n => n.toString(16).padStart(2, "0")).join("");

function timesShown(run, text) {
  const said = element(`run-${run}`)?.querySelectorAll("p.asked") ?? [];
  return [...said].filter(words => words.textContent === text.trim()).length;
}

export class Composer {
  #chat;
  #attachments;
  #outgoing = ""; // the words that are on their way
  #attempt; // the last question sent, until it is known to have arrived
  #steering; // likewise, the last words sent to a running question

  constructor(chat) {
    const draft = recall("sessionStorage", location.pathname) ?? {};
    this.#chat = chat;
    this.#attempt = draft.attempt;
    this.#steering = draft.steering;
    this.#attachments = new Attachments(draft.files ?? [], () => this.save());
    box.value = [draft.text, box.value].filter(Boolean).join("");
    note.value = draft.note ?? "";
    if (!plan.parentElement.hidden) plan.checked = recall("localStorage", "plan") ?? plan.checked;
    this.#listen();
    this.save();
  }

  save() {
    const files = this.#attachments.all.map(({name, token}) => ({name, token}));
    const draft = {text: this.#unsent(), note: note.value, files, attempt: this.#attempt, steering: this.#steering};
    remember("sessionStorage", location.pathname, draft);
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
  }

  // A new chat gets its address with its first question. Words that are in the chat leave the box,
  // even if the reply to sending them was lost.
  settle() {
    if (this.#chat.lastRun && location.pathname === "/") this.#moveDraftTo(thread);
    const attempt = this.#attempt, steering = this.#steering;
    if (steering && timesShown(steering.run, steering.text) > steering.shown) {
      this.#steering = null;
      this.#arrived(steering.text);
    }
    if (!attempt || !element(`run-${attempt.run}`)) return;
    this.#attempt = this.#steering = null;
    const sent = attempt.files.map(file => file.token);
    for (const file of this.#attachments.all) if (sent.includes(file.token)) this.#attachments.remove(file);
    this.#arrived(attempt.text);
  }

  // On a touch screen, focus in the box would bring up the keyboard over the chat.
  focus() {
    (matchMedia("(pointer: coarse)").matches ? element("send") : box).focus();
  }

  #arrived(text) {
    if (this.#outgoing) this.#setOutgoing("");
    else if (box.value.startsWith(text)) box.value = box.value.slice(text.length).trimStart();
    say("problem", "");
    this.save();
  }

  #listen() {
    element("send").addEventListener("click", () => this.#send());
    element("check").addEventListener("click", event => {
      if (event.detail < 2) toggleCheck(box.value, this.#attachments); // a double click must not cancel
    });
    box.addEventListener("keydown", event => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.#send();
    });
    for (const field of [box, note]) field.addEventListener("input", () => this.save());
    plan.addEventListener("change", () => remember("localStorage", "plan", plan.checked));
    element("attach").addEventListener("click", () => element("picker").click());
    element("picker").addEventListener("change", ({target}) => {
      this.#attachments.add(target.files);
      target.value = "";
    });
    box.addEventListener("paste", event => {
      if (!event.clipboardData.getData("text")) this.#take(event, event.clipboardData.files);
    });
    document.addEventListener("dragover", event => event.preventDefault());
    document.addEventListener("drop", event => this.#take(event, event.dataTransfer.files));
  }

  #take(event, files) {
    if (!files.length) return;
    event.preventDefault();
    this.#attachments.add(files);
  }

  // The box is emptied at once, so that keys typed next begin the next message.
  async #send() {
    const text = box.value;
    if (this.#outgoing) return;
    if (!text.trim()) return say("problem", "Type a question first.");
    box.value = "";
    clearCheck();
    say("problem", "");
    this.#setOutgoing(text);
    this.#chat.scrollToEnd();
    try {
      const steers = this.#chat.running || this.#steering?.text === text;
      await (steers ? this.#steer(text) : this.#ask(text));
    } catch (error) {
      if (this.#outgoing !== text) return; // it is in the chat already
      box.value = this.#unsent();
      this.#setOutgoing("");
      const doubt = "This may not have arrived. Send it again: it will not count twice.";
      say("problem", error instanceof Unreachable ? `${error.message} ${doubt}` : `Not sent. ${error.message}`);
    }
    this.#chat.refresh();
  }

  async #steer(text) {
    if (this.#attachments.all.length) {
      throw new Problem("Files go with a new question. Wait for this answer, or remove them.");
    }
    const run = this.#chat.lastRun;
    if (this.#steering?.text !== text) this.#steering = {run, text, shown: timesShown(run, text)};
    const steering = this.#steering;
    this.save();
    try {
      await post("steer", {...steering, waiting: this.#chat.waiting});
    } catch (error) {
      if (!(error instanceof Unreachable)) this.#steering = null;
      throw error;
    }
    await this.#chat.refresh(); // so that the same words, sent anew, count as new
    if (this.#steering !== steering) return; // `settle` has found them
    this.#steering = null;
    this.#setOutgoing("");
  }

  // It stays outgoing until `settle` finds it in the chat.
  async #ask(text) {
    const files = (await this.#attachments.arrived()).map(({name, token}) => ({name, token}));
    const last = this.#attempt;
    const isRepeat = last?.text === text && JSON.stringify(last.files) === JSON.stringify(files);
    if (!isRepeat) this.#attempt = {run: newRunId(), text, files};
    this.save();
    const asked = {...this.#attempt, plan: plan.checked, is_first: !this.#chat.lastRun};
    const reply = await post("ask", asked);
    if (encodeURIComponent(reply.thread) !== thread) { // it had arrived from a blank page that was then reloaded
      this.#moveDraftTo(reply.thread);
      location.reload();
    }
  }

  #moveDraftTo(chat) {
    remember("sessionStorage", location.pathname, null);
    history.replaceState(null, "", `/chats/${chat}`);
    this.save();
  }

  #setOutgoing(text) {
    this.#outgoing = text;
    say("outgoing", text);
    element("send").ariaDisabled = String(Boolean(text));
    this.save();
  }

  #unsent() {
    return [this.#outgoing, box.value].filter(Boolean).join("\n");
  }
}
