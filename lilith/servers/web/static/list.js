// The list of the visitor's chats, with its search and its deleting.

import {element, get, onPress, post, thread} from "./page.js";

const RUNNING_MS = 5000;
let drawn, timer;

export async function refreshList() {
  const search = element("search").value;
  const reply = await get("/chats", {search}).catch(() => null); // the chat says what is wrong
  if (search !== element("search").value) return;
  if (reply && reply.html !== drawn) draw(drawn = reply.html);
  clearTimeout(timer);
  if (!reply || element("list").querySelector(".running")) timer = setTimeout(refreshList, RUNNING_MS);
}

function draw(html) {
  element("list").innerHTML = html;
  for (const row of element("list").querySelectorAll("[data-thread]")) {
    if (row.dataset.thread === thread) row.querySelector("a").ariaCurrent = "page";
    onPress(row.querySelector("button"), () => remove(row));
  }
}

async function remove(row) {
  const title = row.querySelector(".title").textContent;
  if (!confirm(`Delete “${title}”, with its answers and files? This cannot be undone.`)) return;
  await post("delete", {}, row.dataset.thread);
  if (row.dataset.thread === thread) return location.replace("/");
  await refreshList();
}

element("search").addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(refreshList, 200);
});
element("menu").addEventListener("click", ({target}) => {
  target.ariaExpanded = String(target.ariaExpanded === "false");
  refreshList();
});
element("erase")?.addEventListener("click", event => {
  const question = "Erase all your chats, their files and what Lilith remembers of you? This cannot be undone.";
  if (!confirm(question)) event.preventDefault();
});
