// Forms for one row. `set` takes a previewed row; `read` gives the request for it, and its values by feature.

import { fill, h, newId } from "../dom.js";
import { field } from "./forms.js";
import { PREVIEWED_ENTRIES, readLine, shortest, sparseLine } from "./sparse.js";
import { clipped, paged } from "./tables.js";

const PLAIN_NUMBER = /^-?\d+(\.\d+)?(e-?\d{1,2})?$/i;

export function tableEditor(model) {
  const inputs = [...model.features, ...(model.base_margin ? [{ name: model.base_margin, type: "numeric" }] : [])];
  const texts = new Map(inputs.map(({ name }) => [name, ""]));
  const controls = new Map();

  function fieldFor({ name, type, categories = type === "boolean" && ["true", "false"] }) {
    const choices = categories && h("datalist", { id: newId() }, categories.map((value) => h("option", { value })));
    const oninput = ({ target }) => texts.set(name, target.value);
    const control = h("input", { value: texts.get(name), list: choices?.id, placeholder: "missing", autocomplete: "off", oninput });
    controls.set(name, control);
    return h("div", field(clipped(name), control), choices);
  }

  function set(row) {
    for (const name of texts.keys()) {
      const value = Object.hasOwn(row, name) ? (row[name] ?? "") : "";
      texts.set(name, String(typeof value === "number" && !Number.isInteger(value) ? shortest(value) : value));
      if (controls.has(name)) controls.get(name).value = texts.get(name);
    }
  }

  /** What is not plainly a number is sent as typed, for the server to read or to refuse. */
  function read() {
    const valueOf = (text, type) => (type === "numeric" && PLAIN_NUMBER.test(text) ? Number(text) : text || null);
    const row = Object.fromEntries(inputs.map(({ name, type }) => [name, valueOf(texts.get(name), type)]));
    return { query: {}, payload: { json: { rows: [row] } }, values: new Map(texts) };
  }

  const draw = (shown) => h("div.fields.tight", shown.map(fieldFor));
  return { element: paged(inputs, { size: 16, noun: "features", nameOf: ({ name }) => name }, draw), set, read };
}

export function sparseEditor() {
  const control = h("textarea.code", { rows: 8, spellcheck: "false", placeholder: "3:0.5 17:1", oninput: () => fill(cut) });
  const cut = h("p.hint");

  function set(row) {
    control.value = sparseLine(row);
    fill(cut, row.features.length === PREVIEWED_ENTRIES && `Only the row's first ${PREVIEWED_ENTRIES} entries are here.`);
  }

  const hint = "As in the training file: index:value, or field:index:value.";
  return { element: [field("Entries", control, hint), cut], set, read: () => readLine(control.value) };
}
