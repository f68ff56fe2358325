// The turns of the chat, which the server draws, and where the reader is among them.

import {element} from "./page.js";

const NEAR_PIXELS = 60;
const view = element("transcript");
const drawn = new Map(); // the HTML of each run

const distanceToEnd = () => view.scrollHeight - view.scrollTop - view.clientHeight;
export const isAtEnd = () => distanceToEnd() < NEAR_PIXELS;
export const scrollToEnd = () => view.scrollTo(0, view.scrollHeight);

// A message or a longer draft takes room from below, and must not cover the end of the chat.
let height = view.clientHeight;
new ResizeObserver(() => {
  const lost = height - view.clientHeight;
  height = view.clientHeight;
  if (lost > 0 && distanceToEnd() - lost < NEAR_PIXELS) scrollToEnd();
}).observe(view);

export function draw(turns) {
  for (const {run, html} of turns) {
    if (drawn.get(run) === html) continue;
    drawn.set(run, html);
    const template = Object.assign(document.createElement("template"), {innerHTML: html});
    const fresh = template.content.querySelector("article"), old = element(fresh.id);
    if (old) replace(old, fresh);
    else element("turns").append(fresh);
  }
}

// What the reader has unfolded stays so, and keeps the keyboard's focus.
function replace(old, fresh) {
  const before = [...old.querySelectorAll("details")], after = fresh.querySelectorAll("details");
  const focused = before.findIndex(details => details.contains(document.activeElement));
  before.forEach((details, place) => after[place]?.toggleAttribute("open", details.open));
  old.replaceWith(fresh);
  after[focused]?.querySelector("summary").focus({preventScroll: true});
}

// The last turn's waiting proposal or, without one, its outcome.
function news() {
  const turn = element("turns").lastElementChild;
  return turn?.querySelector(".waiting:has(:checked)") ?? turn?.querySelector(".waiting")
    ?? turn?.querySelector(".outcome");
}

// Scrolls to the start of the news, and again as pictures load, until the reader moves on.
let revealed;
export function reveal() {
  revealed = news();
  revealed?.scrollIntoView();
}
view.addEventListener("load", () => revealed?.scrollIntoView(), {capture: true});
for (const event of ["wheel", "pointerdown", "keydown"]) addEventListener(event, () => revealed = null);

export function announce() {
  const part = news() ?? element("status");
  const words = part.matches(".outcome") ? part.querySelectorAll(".ending, .prose, .audit") : [part];
  element("announcer").textContent = Array.from(words, piece => piece.innerText).join("\n");
}
