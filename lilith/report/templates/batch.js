{% include "sorting.js" %}

const $ = (selector) => document.querySelector(selector);
const rows = [...$("#tasks tbody").rows];
const dialog = $("dialog");

function filter() {
  const words = $("#search").value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = `${row.dataset.question} ${row.textContent}`.toLowerCase();
    // A task with no answer counts as wrong in the score, so it is listed as wrong too.
    const results = ["", row.dataset.result, "wrong" in row.dataset ? "Wrong" : ""];
    const fits = results.includes($("#result").value) && ["", row.dataset.level].includes($("#level").value);
    row.hidden = !(fits && words.every((word) => text.includes(word)));
  }
  $("#count").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

async function openRun(key) {
  const row = rows.find((row) => row.dataset.key === key);
  const bytes = Uint8Array.from(atob(row.dataset.run), (character) => character.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  // The run's markup comes from the same escaping templates as this page.
  $("dialog article").innerHTML = await new Response(unpacked).text();
  const notes = Array.from(row.querySelectorAll(".gold, .cause"), (note) => note.textContent);
  const facts = [`Task ${key}`, row.dataset.result, ...notes];
  $("#opened").textContent = facts.filter(Boolean).join(" · ");
  if (history.state?.task !== key) return; // the reader has gone back meanwhile
  dialog.showModal();
  dialog.scrollTop = 0;
}

// An open task is an entry in the browser's history, so Back closes it and Forward opens it again.
let isFollowingLink = false;
function followHistory() {
  if (isFollowingLink) return;
  const key = history.state?.task;
  if (!rows.some((row) => row.dataset.key === key && row.dataset.run)) dialog.close();
  else if (!dialog.open) openRun(key);
}

// A link within the task adds no entry, so that one Back still leads to the list.
function followLink(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link) return;
  event.preventDefault();
  const { state } = history;
  isFollowingLink = true;
  location.replace(link.href);
  history.replaceState(state, "");
  isFollowingLink = false;
}

$(".filters").addEventListener("input", filter);
$("dialog button").addEventListener("click", () => dialog.close());
sortOnClick($("#tasks"));
for (const button of document.querySelectorAll("[data-opens]")) {
  button.addEventListener("click", () => {
    const state = { task: button.dataset.opens };
    if (history.state?.task) history.replaceState(state, "");
    else history.pushState(state, "");
    followHistory();
  });
}
dialog.addEventListener("click", followLink);
dialog.addEventListener("close", () => history.state?.task && history.back());
addEventListener("popstate", followHistory);
followHistory();
// After Back, the browser refills the controls with no input event, at about the time of pageshow.
addEventListener("pageshow", () => setTimeout(filter));
filter();
