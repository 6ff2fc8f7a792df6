"use strict";
const table = document.getElementById("features");
const rows = [...table.tBodies[0].rows];
const headings = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator("en", { numeric: true });

function compare(a, b) {
  if (a.dataset.value === undefined) return collator.compare(a.textContent, b.textContent);
  return a.dataset.value - b.dataset.value;
}

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const sorted = [...rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column]));
    table.tBodies[0].append(...sorted);
  });
});

document.getElementById("search").addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const row of rows) {
    const words = `${row.cells[0].textContent}\n${row.lastElementChild.textContent}`;
    row.hidden = !words.toLowerCase().includes(wanted);
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = wanted ? `${shown} of ${rows.length}` : "";
});

const plotted = rows.filter((row) => row.dataset.fit);
function choose(chosen) {
  for (const row of plotted) {
    row.classList.toggle("chosen", row === chosen);
    document.getElementById(row.dataset.fit).hidden = row !== chosen;
  }
}
for (const row of plotted) {
  row.addEventListener("click", () => {
    choose(row);
    document.getElementById(row.dataset.fit).scrollIntoView({ block: "nearest" });
  });
}
choose(plotted[0]);
