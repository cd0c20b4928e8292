const table = document.getElementById("fields");
const rows = [...table.tBodies[0].rows];
const [filters, text, verdict, side] = ["filters", "filter", "verdict", "side"].map((id) => document.getElementById(id));

function filter() {
  const wanted = text.value.trim().toLowerCase();
  for (const row of rows) {
    const verdicts = ["", row.dataset.verdict, row.classList.contains("kept") ? "kept" : "dropped"];
    row.hidden = !(
      row.cells[0].textContent.toLowerCase().includes(wanted) &&
      verdicts.includes(verdict.value) &&
      ["", row.dataset.side].includes(side.value)
    );
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = `${shown} of ${rows.length} fields`;
}

function sortBy(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const words = new Intl.Collator(undefined, { numeric: true });
  const compare = (a, b) =>
    a.dataset.value ? a.dataset.value - b.dataset.value : words.compare(a.textContent, b.textContent);
  rows.sort((a, b) => sign * compare(a.cells[header.cellIndex], b.cells[header.cellIndex]));
  table.tBodies[0].append(...rows);
  table.parentNode.scrollTop = 0;
}

filters.addEventListener("input", filter);
filters.addEventListener("submit", (event) => event.preventDefault());
// Going back may restore what was typed, and that fires no input event.
window.addEventListener("pageshow", filter);
for (const header of table.tHead.rows[0].cells) header.addEventListener("click", () => sortBy(header));
for (const input of document.querySelectorAll("#frontier input")) input.addEventListener("focus", () => input.select());
filter();
