{% include "sorting.js" %}

const $ = (selector) => document.querySelector(selector);
const grid = $("#grid");
const rows = [...grid.tBodies[0].rows];
const dialog = $("dialog");

// Words are looked for in a row's name, answers, quotes and error.
function wordsOf(row) {
  const parts = Array.from(row.cells, (cell) => `${cell.textContent} ${cell.dataset.quote ?? ""}`);
  return parts.join(" ").toLowerCase();
}
const texts = new Map(rows.map((row) => [row, wordsOf(row)]));

function filter() {
  const words = $("#search").value.toLowerCase().split(/\s+/);
  const verdicts = $("#verdict").value.split(" ").filter(Boolean);
  const column = $("#column").value;
  for (const row of rows) {
    const cells = column ? [row.cells[column]] : [...row.cells];
    const fits = !verdicts.length || cells.some((cell) => verdicts.includes(cell.className));
    row.hidden = !(fits && words.every((word) => texts.get(row).includes(word)));
  }
  $("#count").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} documents`;
}

function show(selector, text) {
  $(selector).textContent = text ?? "";
  $(selector).hidden = !text;
}

function openCell(cell) {
  const heading = grid.tHead.rows[0].cells[cell.cellIndex];
  const { quote, page, why, crop } = cell.dataset;
  const name = cell.parentElement.cells[0].firstElementChild.textContent;
  show("#opened", page ? `${name}, page ${page}` : name);
  show("#name", heading.textContent);
  show("#question", heading.title);
  show("#answer", cell.textContent);
  show("#why", why);
  show("#quote", quote);
  for (const badge of $("#badges").children) badge.hidden = badge.dataset.verdict !== cell.className;
  $("#crop").replaceChildren();
  if (crop) $("#crop").append($("#crops").content.children[crop].cloneNode());
  dialog.showModal();
  dialog.scrollTop = 0;
}

// The arrow keys move between cells, over the rows that the filters hide.
function neighbour(cell, key) {
  if (key === "ArrowLeft") return cell.previousElementSibling;
  if (key === "ArrowRight") return cell.nextElementSibling;
  const step = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[key];
  let row = step && cell.parentElement[step];
  while (row?.hidden) row = row[step];
  return row?.cells[cell.cellIndex];
}

grid.tBodies[0].addEventListener("click", (event) => {
  const cell = event.target.closest("td");
  if (!cell) return;
  cell.firstElementChild.focus(); // so that the focus comes back here
  openCell(cell);
});
grid.tBodies[0].addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const button = neighbour(event.target.closest("td"), event.key)?.querySelector("button");
  if (!button) return;
  event.preventDefault();
  button.focus();
});
sortOnClick(grid);
$(".filters").addEventListener("input", filter);
$("dialog button").addEventListener("click", () => dialog.close());
// After Back, the browser refills the controls with no input event, at about the time of pageshow.
addEventListener("pageshow", () => setTimeout(filter));
filter();
