// Checking a text. The draft and its files stay in the box, to be mended and checked again.

import {element, request, say, thread} from "./page.js";

const button = element("check"), result = element("checked");
let running; // aborts the check that is under way

export const clearCheck = () => running || result.replaceChildren();

// A first check indexes the lent folders, so it has no deadline. A second press cancels it.
export async function toggleCheck(text, attachments) {
  if (running) return running.abort();
  running = new AbortController();
  const {signal} = running;
  button.textContent = "Cancel";
  say("problem", "");
  result.innerHTML = '<p class="quiet">Checking…</p>';
  result.scrollIntoView();
  try {
    const files = (await attachments.arrived()).map(({name, token}) => ({name, token}));
    const options = {method: "POST", body: JSON.stringify({text, files}), signal};
    result.innerHTML = (await request(`/chats/${thread}/check`, options)).html;
    result.scrollIntoView();
    element("announcer").textContent = result.querySelector(".ending").textContent;
  } catch (error) {
    result.replaceChildren();
    if (!signal.aborted) say("problem", `Not checked. ${error.message}`);
  } finally {
    running = null;
    button.textContent = "Check";
  }
}
