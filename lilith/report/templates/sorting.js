// Makes a click on a heading sort the table by that column, and a second click reverse it.
// A cell sorts by its data-value, or else by its text. With data-blank it goes last.
function sortOnClick(table) {
  const headings = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  const collator = new Intl.Collator(undefined, { numeric: true });

  function keyOf(cell) {
    return { isBlank: "blank" in cell.dataset, value: cell.dataset.value, text: cell.textContent };
  }

  function compare(a, b, sign) {
    if (a.isBlank || b.isBlank) return a.isBlank - b.isBlank;
    return sign * (a.value === undefined ? collator.compare(a.text, b.text) : a.value - b.value);
  }

  function sort(heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keys = new Map(rows.map((row) => [row, keyOf(row.cells[heading.cellIndex])]));
    rows.sort((a, b) => compare(keys.get(a), keys.get(b), sign));
    table.tBodies[0].replaceChildren(); // which is far quicker than moving rows one by one
    table.tBodies[0].append(...rows);
  }

  for (const heading of headings) heading.addEventListener("click", () => sort(heading));
}
