// Every model's name, with the version that answers to it.

import { go, links } from "../address.js";
import { call, getAll, path } from "../api.js";
import { h } from "../dom.js";
import { LEARNERS, moment, number } from "../format.js";
import { attempt, field, modelNameInput } from "../parts/forms.js";
import { aliasBadges, heading, headlineScore } from "../parts/layout.js";
import { empty } from "../parts/notices.js";
import { clipped, paged, table } from "../parts/tables.js";
import { serving } from "./model-versions.js";

const COLUMNS = [
  { title: "Name", cell: (each) => h("a", { href: links.model(each.model) }, clipped(each.name)) },
  { title: "Serving", cell: (each) => h("span.row", `@${each.version}`, aliasBadges(each.aliases)) },
  { title: "Predicts", cell: (each) => clipped(each.label ?? "–") },
  { title: "Learner", cell: (each) => LEARNERS[each.params.booster] },
  { title: "Score", cell: (each) => headlineScore(each.metrics) },
  { title: "Versions", kind: "number", cell: (each) => number(each.versions) },
  { title: "Made", cell: (each) => moment(each.created_at) },
];

export async function modelsPage({ signal }) {
  const byName = Map.groupBy(await getAll("v1/models", signal), (version) => version.name);
  const models = [...byName.values()].map((versions) => ({ ...serving(versions), versions: versions.length }));
  const list = paged(models, { size: 20, noun: "models", nameOf: (each) => each.name }, (shown) =>
    table("Models", COLUMNS, shown),
  );
  const none = empty("No models yet", "Train one on a ", h("a", { href: "#/datasets" }, "dataset"), ", or import one.");
  return [heading("Models"), h("div.card", models.length ? list : none), importer()];
}

function importer() {
  const [name, file, outcome] = [modelNameInput(), h("input", { type: "file", required: true }), h("div.slot")];
  const onsubmit = attempt(outcome, async () => {
    const version = await call("POST", path`v1/models/${name.value}/import`, { body: file.files[0] });
    go(links.model(version.model));
  });
  const fields = [field("Model name", name), field("XGBoost JSON or boostyard file", file), h("button", "Import")];
  return h("details", h("summary", "Import a model"), h("form.stack", { onsubmit }, h("div.toolbar", fields), outcome));
}
