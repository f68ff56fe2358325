// The page asks how its chat stands, again and again, so there is no connection to lose.

import {Composer} from "./composer.js";
import {refreshList} from "./list.js";
import {element, get, onPress, post, say, thread} from "./page.js";
import {announce, draw, isAtEnd, reveal, scrollToEnd} from "./transcript.js";

const RUNNING_MS = 400, IDLE_MS = 2000, HIDDEN_MS = 10_000;
const SETTLE_MS = 1000; // for this long, a click may still be meant for what stood there before

class Chat {
  running = false;
  lastRun = "";
  waiting = null; // the id of the plan or call that the buttons decide
  scrollToEnd = scrollToEnd;
  #version = "";
  #stage = ""; // it changes when the reader has something new to look at
  #cost = "";
  #timer;
  #settling;
  #polls = 0;

  async refresh() {
    clearTimeout(this.#timer);
    const poll = ++this.#polls;
    const query = {since: this.lastRun, version: this.#version};
    const reply = await get(`/chats/${thread}/state`, query).catch(error => error);
    if (poll !== this.#polls) return; // a later one is under way, and carries on
    const pause = document.hidden ? HIDDEN_MS : this.running || reply.running ? RUNNING_MS : IDLE_MS;
    this.#timer = setTimeout(() => this.refresh(), pause);
    this.#showConnection(reply instanceof Error ? reply : null);
    if (!(reply instanceof Error)) this.#show(reply);
  }

  #showConnection(problem) {
    element("offline").hidden = problem?.status !== 0;
    say("unreadable", problem && ![0, 401].includes(problem.status) ? problem.message : "");
    if (problem) say("status", "");
  }

  #show({version, running, status, streamed, shown}) {
    const follows = isAtEnd(), isFirst = !this.#version, focused = document.activeElement;
    this.#version = version;
    this.running = running;
    if (shown) this.#showTurns(shown);
    const works = running && !this.waiting;
    say("status", works ? `${status} · ${this.#cost}` : "");
    say("streamed", works ? streamed : "");
    element("stop").hidden = !running;
    element("question").placeholder = this.#prompt();
    if (focused.disabled || !focused.getClientRects().length) keepFocusAtEnd(focused);
    if (follows && works) scrollToEnd();
    const stage = [this.lastRun, running, this.waiting].join();
    if (stage === this.#stage) return;
    this.#stage = stage;
    refreshList();
    if (follows) reveal();
    if (!isFirst) announce();
  }

  #prompt() {
    if (!this.running) return "Ask a question";
    return this.waiting ? "Say what to change, to send it back" : "Add to the running question";
  }

  #showTurns({turns, waiting, resume, title, cost}) {
    draw(turns);
    this.lastRun = turns.at(-1)?.run ?? "";
    composer.settle();
    this.#offer(waiting ?? []);
    this.#cost = cost;
    say("resume", resume);
    if (title) document.title = `${title} · Lilith`;
    if (turns.length) element("welcome")?.remove();
  }

  // Points the buttons at one of the waiting ids: the same as before, for as long as that waits.
  #offer(ids) {
    const before = this.waiting;
    if (!ids.includes(before)) this.waiting = ids[0] ?? null;
    element("review").hidden = !this.waiting;
    if (!this.waiting) return;
    const choice = element(`proposal-${this.waiting}`).querySelector("input");
    if (choice) choice.checked = true;
    if (this.waiting === before) return;
    const buttons = [element("approve"), element("reject")];
    const disable = disabled => buttons.forEach(button => button.disabled = disabled);
    disable(true);
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => disable(false), SETTLE_MS);
  }
}

const chat = new Chat();
const composer = new Composer(chat);

// A control that goes would drop the focus to the top of the page.
function keepFocusAtEnd(gone) {
  if ([gone, document.body].includes(document.activeElement)) composer.focus();
}

async function act(action, body) {
  try {
    await post(action, {run: chat.lastRun, ...body});
    scrollToEnd();
    composer.focus(); // the button is about to go
  } finally {
    await chat.refresh();
  }
}

async function decide(approved) {
  const note = element("note"), sent = note.value;
  await act("decide", {id: chat.waiting, approved, note: sent});
  note.value = note.value.replace(sent, "");
  composer.save();
}

element("turns").addEventListener("change", ({target}) => {
  if (target.name === "chosen") chat.waiting = target.value;
});
onPress(element("approve"), () => decide(true));
onPress(element("reject"), () => decide(false));
onPress(element("resume"), () => act("resume"));
onPress(element("stop"), () => act("stop"));
// The first of these comes when the page has loaded.
for (const event of ["pageshow", "online", "visibilitychange"]) {
  addEventListener(event, () => {
    chat.refresh();
    refreshList();
  });
}
