// Rows of LIBSVM and libffm files.

import { stored } from "../format.js";

/** A preview lists no more of a row's entries than this. */
export const PREVIEWED_ENTRIES = 100;

/** A previewed row as its file had it, without the label. A named feature already starts with its field. */
export function sparseLine({ features, values, fields }) {
  const entry = (feature, at) =>
    `${fields && typeof feature === "number" ? `${fields[at]}:` : ""}${feature}:${stored(values[at])}`;
  return features.map(entry).join(" ");
}

/** The request that scores one line, and the line's values by feature. */
export function readLine(text) {
  const entries = text.split(/[\s\p{C}]+/u).filter(Boolean);
  const values = new Map();
  for (const parts of entries.map((entry) => entry.split(":"))) {
    const value = parts.pop();
    values.set(parts.join(":"), value).set(`f${parts.at(-1)}`, value);
  }
  const format = entries.some((entry) => entry.split(":").length > 2) ? "libffm" : "libsvm";
  return { query: { format }, payload: { body: entries.join(" ") || "0" }, values }; // a lone label is an empty row
}
