// From a model's baseline to one row's result, a feature at a time.

import { h } from "../dom.js";
import { aligned, count } from "../format.js";
import { clipped, table } from "../parts/tables.js";
import { bar } from "./bars.js";
import { extent } from "./plot.js";

const FEATURES_SHOWN = 10;

/** `contributions` has the bias last; `nameOf` takes a position in it; `values` are the row's, by name. */
export function waterfall(contributions, nameOf, values) {
  const bias = contributions.at(-1);
  const moving = [...contributions.keys()].filter((at) => at < contributions.length - 1 && contributions[at]);
  moving.sort((one, other) => Math.abs(contributions[other]) - Math.abs(contributions[one]));
  const rest = moving.splice(FEATURES_SHOWN);
  const steps = moving.map((at) => ({
    name: nameOf(at),
    value: values.get(nameOf(at)) || null,
    amount: contributions[at],
  }));
  if (rest.length)
    steps.push({
      name: count(rest.length, "other feature"),
      amount: rest.reduce((sum, at) => sum + contributions[at], 0),
    });

  let total = bias;
  for (const step of steps) Object.assign(step, { start: total, end: (total += step.amount) });
  const level = (name, at) => ({ name, start: at, end: at });
  const rows = [level("Baseline", bias), ...steps, level("This row", total)];
  const range = extent(rows.map((row) => row.end));
  const largest = Math.max(...range.map(Math.abs));
  const [plain, signed] = [aligned(largest), aligned(largest, "exceptZero")];
  const tone = ({ amount }) => (amount === undefined ? "level" : amount > 0 ? "up" : "down");
  const columns = [
    { title: "Feature", cell: (row) => (row.amount === undefined ? h("b", row.name) : clipped(row.name)) },
    {
      title: "Value",
      cell: ({ value }) => h("span.hint", value === null ? h("i", "missing") : value && clipped(value)),
    },
    { title: h("span.unseen", "Bar"), kind: "wide", cell: (row) => bar(row.start, row.end, range, null, tone(row)) },
    {
      title: "Adds",
      kind: "number",
      cell: (row) => (row.amount === undefined ? h("b", plain(row.end)) : signed(row.amount)),
    },
  ];
  return h("div.waterfall", table("Contributions", columns, rows));
}
