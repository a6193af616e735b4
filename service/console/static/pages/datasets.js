// The first page: upload a file, or pick one that is there.

import { links } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { datasetName, moment, number } from "../format.js";
import { heading } from "../parts/layout.js";
import { clipped, pageAddress, pageLinks, table } from "../parts/tables.js";
import { uploader } from "../parts/uploader.js";

const COLUMNS = [
  { title: "Name", cell: (each) => h("a", { href: links.dataset(each.id) }, clipped(datasetName(each))) },
  { title: "Rows", kind: "number", cell: (each) => number(each.rows) },
  {
    title: "Columns",
    kind: "number",
    cell: (each) => number(each.sparse ? each.sparse.n_features : each.columns.length),
  },
  { title: "Format", cell: (each) => each.understood.format },
  { title: "Uploaded", cell: (each) => moment(each.created_at) },
];

const STEPS = [
  ["Upload a table", "One row for each example, with a column that holds what you want to predict."],
  ["Train", "Pick that column. The settings are chosen for you, and scored on rows that the model has not seen."],
  ["Predict", "Try a row, see why it gets its answer, and copy the request into your own code."],
];

export async function datasetsPage({ query, signal }) {
  const page = await get(pageAddress("datasets", query), signal);
  return [
    heading("Datasets", { facts: ["Upload a table, train a model, predict over HTTP."] }),
    uploader(signal),
    page.items.length
      ? h("div.card", table("Datasets", COLUMNS, page.items))
      : h(
          "ol.steps",
          STEPS.map(([title, text]) => h("li", h("strong", title), h("p.hint", text))),
        ),
    pageLinks("datasets", query, page),
  ];
}
