"use strict";
const collator = new Intl.Collator("en", { numeric: true });

function compare(a, b) {
  if (a.dataset.value === undefined) return collator.compare(a.textContent, b.textContent);
  return a.dataset.value - b.dataset.value;
}

for (const finder of document.querySelectorAll(".finder")) {
  const table = finder.querySelector("table");
  const rows = [...table.tBodies[0].rows];
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    heading.querySelector("button")?.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const sorted = [...rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column]));
      table.tBodies[0].append(...sorted);
    });
  });
  finder.querySelector("input").addEventListener("input", (event) => {
    const wanted = event.target.value.trim().toLowerCase();
    for (const row of rows) {
      const words = [...row.querySelectorAll("td:not([data-value])")].map((cell) => cell.textContent);
      row.hidden = !words.join("\n").toLowerCase().includes(wanted);
    }
    const shown = rows.filter((row) => !row.hidden).length;
    finder.querySelector("output").textContent = wanted ? `${shown} of ${rows.length}` : "";
  });
}

const plotted = [...document.querySelectorAll("[data-fit]")];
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

// The page of a level is as tall as its content.
for (const level of document.querySelectorAll(".level")) {
  const frame = level.querySelector("iframe");
  level.addEventListener("toggle", () => {
    const body = frame?.contentDocument.body;
    if (body) new ResizeObserver(() => (frame.style.height = `${body.offsetHeight}px`)).observe(body);
  });
}
