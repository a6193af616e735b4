// Forms for one row. `set` takes a previewed row; `read` gives the request for it, and its values by feature.

import { fill, h, newId } from "../dom.js";
import { stored } from "../format.js";
import { field, options, select } from "./forms.js";
import { PREVIEWED_ENTRIES, readLine, sparseLine } from "./sparse.js";
import { clipped, paged } from "./tables.js";

const LISTED_CATEGORIES = 200; // a description lists no more
const PLAIN_NUMBER = /^-?\d+(\.\d+)?(e-?\d{1,2})?$/i;

export function tableEditor(model) {
  const inputs = [...model.features, ...(model.base_margin ? [{ name: model.base_margin, type: "numeric" }] : [])];
  const texts = new Map(inputs.map(({ name }) => [name, ""]));
  const fields = h("div.fields.tight");
  let shown;

  function fieldFor({ name, type, categories = type === "boolean" ? ["false", "true"] : [] }) {
    const [text, oninput] = [texts.get(name), ({ target }) => texts.set(name, target.value)];
    if (categories.length > 0 && categories.length < LISTED_CATEGORIES) {
      const choices = new Set([...categories, text].filter(Boolean));
      return field(clipped(name), select([["", "(missing)"], ...choices], text, { oninput }));
    }
    const suggestions = h("datalist", { id: newId() }, options(categories));
    const list = categories.length > 0 && suggestions.id;
    return [
      field(clipped(name), h("input", { value: text, list, placeholder: "missing", autocomplete: "off", oninput })),
      suggestions,
    ];
  }

  function draw(features) {
    shown = features;
    return fill(fields, features.map(fieldFor));
  }

  function set(row) {
    for (const name of texts.keys()) texts.set(name, stored(row[name] ?? ""));
    draw(shown);
  }

  /** What is not plainly a number is sent as typed, for the server to read or to refuse. */
  function read() {
    const valueOf = (text, type) => (type === "numeric" && PLAIN_NUMBER.test(text) ? Number(text) : text || null);
    const row = Object.fromEntries(inputs.map(({ name, type }) => [name, valueOf(texts.get(name), type)]));
    return { query: {}, payload: { json: { rows: [row] } }, values: new Map(texts) };
  }

  return { element: paged(inputs, { size: 16, noun: "features", nameOf: ({ name }) => name }, draw), set, read };
}

export function sparseEditor() {
  const control = h("textarea.code", {
    rows: 8,
    spellcheck: "false",
    placeholder: "3:0.5 17:1",
    oninput: () => fill(cut),
  });
  const cut = h("p.hint");

  function set(row) {
    control.value = sparseLine(row);
    fill(
      cut,
      row.features.length === PREVIEWED_ENTRIES && `Only the row's first ${PREVIEWED_ENTRIES} entries are here.`,
    );
  }

  const hint = "As in the training file: index:value, or field:index:value.";
  return { element: [field("Entries", control, hint), cut], set, read: () => readLine(control.value) };
}
