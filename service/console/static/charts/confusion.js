// A confusion matrix, as a table whose cells are shaded by their share of the row.

import { h } from "../dom.js";
import { number, percent } from "../format.js";
import { card } from "../parts/layout.js";
import { clipped, scroller } from "../parts/tables.js";

const MOST_ROOMY = 6;

export function confusionMatrix({ classes, counts }) {
  const names = counts.map((_, at) => (at < classes.length ? String(classes[at]) : "(others)"));
  const isDense = names.length > MOST_ROOMY;

  function row(amounts, actual) {
    const total = amounts.reduce((sum, amount) => sum + amount, 0);
    const cell = (amount, predicted) => {
      const share = total ? amount / total : 0;
      const title = `${names[actual]}, predicted as ${names[predicted]}: ${number(amount)} (${percent(share)})`;
      const kind = predicted !== actual ? "miss" : actual < classes.length ? "hit" : "mixed";
      // The root makes a few mistakes visible beside many right answers.
      const shown = isDense ? amount > 0 && number(amount) : [h("b", number(amount)), h("small", percent(share))];
      return h(`td.${kind}`, { title, style: { "--share": Math.sqrt(share) } }, shown);
    };
    return h("tr", h("th", { scope: "row" }, clipped(names[actual])), amounts.map(cell));
  }

  const matrix = scroller(
    "Confusion matrix",
    h(
      "thead",
      h(
        "tr",
        h("td"),
        names.map((name) => h("th", { scope: "col" }, clipped(name))),
      ),
    ),
    h("tbody", counts.map(row)),
  );
  matrix.style.setProperty("--classes", names.length);
  matrix.classList.add("matrix", isDense ? "dense" : "roomy");
  matrix.classList.toggle("upright", isDense && names.some((name) => name.length > 3));
  const element = card(
    "Confusion matrix",
    { hint: "Rows are the actual class, and columns the predicted one." },
    matrix,
  );
  element.classList.toggle("full", names.length > 12);
  return element;
}
