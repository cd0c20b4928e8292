const table = document.getElementById("fields");
const rows = [...table.tBodies[0].rows];
const text = document.getElementById("filter");
const verdict = document.getElementById("verdict");

function filter() {
  const wanted = text.value.toLowerCase();
  for (const row of rows) {
    const matches = [...row.cells].some((cell) => cell.textContent.toLowerCase().includes(wanted));
    row.hidden = !matches || (verdict.value !== "" && row.dataset.verdict !== verdict.value);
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
}

text.addEventListener("input", filter);
verdict.addEventListener("input", filter);
for (const header of table.tHead.rows[0].cells) header.addEventListener("click", () => sortBy(header));
filter();
