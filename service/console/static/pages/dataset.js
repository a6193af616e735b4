// One dataset: how it was understood, and the form that trains on it.

import { go } from "../address.js";
import { call, get, path } from "../api.js";
import { h } from "../dom.js";
import { count, datasetName, moment, number, percent, stored } from "../format.js";
import { confirmed } from "../parts/forms.js";
import { badge, card, heading } from "../parts/layout.js";
import { warnings } from "../parts/notices.js";
import { PREVIEWED_ENTRIES, sparseLine } from "../parts/sparse.js";
import { clipped, paged, table } from "../parts/tables.js";
import { trainForm } from "../parts/train-form.js";

const nameOf = (column) => column.name;

export async function datasetPage({ id, query, signal }) {
  const address = path`v1/datasets/${id}`;
  const dataset = await get(address, signal);
  const { rows } = await get(`${address}/preview?rows=10`, signal);
  const { sparse, columns } = dataset;
  const ignored = new Set();
  const form = trainForm(dataset, query, ignored);

  const facts = [
    count(dataset.rows, "row"),
    sparse ? sparse.n_features !== null && count(sparse.n_features, "feature") : count(columns.length, "column"),
    sparse && count(sparse.entries, "entry", "entries"),
    dataset.understood.format,
    moment(dataset.created_at),
    h("code", dataset.id),
  ];
  const question = { question: "Delete this dataset?", detail: "Models that were trained on it go on working." };
  const remove = confirmed("Delete", question, () => call("DELETE", address).then(() => go("#/datasets")));
  const hint = `The first ${count(rows.length, "row")}${sparse ? `, up to ${PREVIEWED_ENTRIES} entries of each` : ""}.`;
  return [
    heading(datasetName(dataset), { facts, actions: remove }),
    warnings(dataset.warnings),
    h(
      "div.split",
      form.element,
      h("div.stack", columnsCard(dataset, ignored, form.update), card("Preview", { hint }, preview(dataset, rows))),
    ),
  ];
}

function columnsCard(dataset, ignored, onChange) {
  function nameWithTick({ name }) {
    const onchange = ({ target }) => {
      target.checked ? ignored.delete(name) : ignored.add(name);
      onChange();
    };
    const tick = h("input", { type: "checkbox", checked: !ignored.has(name), "aria-label": `Use ${name}`, onchange });
    return h("label.tick", tick, clipped(name));
  }

  const share = (missing) => (missing ? [number(missing), " ", h("small", percent(missing / dataset.rows))] : "–");
  const columns = [
    { title: "Name", cell: dataset.sparse ? nameOf : nameWithTick },
    { title: "Type", cell: (column) => badge(column.type, column.type) },
    { title: "Missing", kind: "number", cell: (column) => share(column.missing) },
    { title: "Values", kind: "wide", cell: (column) => h("span.hint", clipped(describeValues(column))) },
  ];
  const draw = (shown) => table("Columns", columns, shown);
  return card("Columns", {}, paged(dataset.columns, { size: 15, noun: "columns", nameOf }, draw));
}

function describeValues({ type, missing, statistics: { min, max, mean, distinct, top } }) {
  if (top) {
    const commonest = Object.keys(top).sort((one, other) => top[other] - top[one]);
    return `${count(distinct, "value")}: ${commonest.join(", ")}${distinct > commonest.length ? ", …" : ""}`;
  }
  if (type === "categorical") return "More than 1,000 values";
  if (min === null) return missing ? "None" : "";
  return `${number(min)} to ${number(max)}${mean === null ? "" : `, mean ${number(mean)}`}`;
}

function preview(dataset, rows) {
  const value = (cell) => (cell === null ? h("i.hint", "missing") : clipped(stored(cell)));
  const columnOf = ({ name, type }) => ({
    title: clipped(name),
    kind: type === "numeric" ? "number" : null,
    cell: (row) => value(row[name]),
  });
  const entries = dataset.sparse
    ? [{ title: "Entries", kind: "wide", cell: (row) => h("code", clipped(sparseLine(row))) }]
    : [];
  const draw = (shown) => table("Preview", [...shown.map(columnOf), ...entries], rows);
  return paged(dataset.columns, { size: 30, noun: "columns", nameOf }, draw);
}
