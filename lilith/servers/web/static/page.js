// What every part of the page uses: its elements, its server and its messages.

const {body} = document; // signing out takes it off the page, while replies may still arrive
export const element = id => body.querySelector(`#${CSS.escape(id)}`);
export const {thread, visit} = element("app").dataset;

// The status is 0 where no reply came from Lilith itself, as when a proxy answers for it.
export class Problem extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

// The request may have arrived all the same, with only its reply lost.
export class Unreachable extends Problem {
  constructor() {
    super("Lilith could not be reached.");
  }
}

export async function request(path, options) {
  let response, reply;
  try {
    response = await fetch(path, {...options, headers: {accept: "application/json", "lilith-visit": visit}});
    reply = await response.json();
  } catch {
    throw new Unreachable();
  }
  if (response.ok) return reply;
  if (response.status === 401) dispatchEvent(new Event("signed-out"));
  throw reply?.problem ? new Problem(reply.problem, response.status) : new Unreachable();
}

// A connection that has been cut can stay silent for minutes, so each request has a deadline.
export const get = (path, query) =>
  request(`${path}?${new URLSearchParams(query)}`, {signal: AbortSignal.timeout(30_000)});

export const post = (action, body = {}, chat = thread) =>
  request(`/chats/${chat}/${action}`, {
    method: "POST",
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  });

// An element with nothing to say is hidden.
export function say(id, text) {
  if (element(id).textContent !== (text ?? "")) element(id).textContent = text;
  element(id).hidden = !text;
}

// Runs a button's action once at a time, and shows why it failed. The second half of a double
// click does nothing, or it could approve the next call unseen.
export function onPress(button, action) {
  button.addEventListener("click", async event => {
    if (button.ariaDisabled === "true" || event.detail > 1) return;
    button.ariaDisabled = "true";
    say("problem", "");
    try {
      await action();
    } catch (error) {
      say("problem", error.message);
    } finally {
      button.ariaDisabled = "false";
    }
  });
}

// A browser may refuse storage, or have no room in it. The page then works without.
export function remember(storage, key, value) {
  try {
    window[storage].setItem(key, JSON.stringify(value));
  } catch {}
}

export function recall(storage, key) {
  try {
    return JSON.parse(window[storage].getItem(key));
  } catch {
    return null;
  }
}
