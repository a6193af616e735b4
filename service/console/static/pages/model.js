// One version of a model: the heading and the tabs that its three views share.

import { go, links } from "../address.js";
import { call, download, get, path } from "../api.js";
import { h } from "../dom.js";
import { count, LEARNERS, moment } from "../format.js";
import { attempt, confirmed } from "../parts/forms.js";
import { aliasBadges, heading } from "../parts/layout.js";
import { overviewTab } from "./model-overview.js";
import { tryTab } from "./model-try.js";
import { promoteButton, versionsTab } from "./model-versions.js";

const TABS = [
  { name: "", title: "Overview", draw: overviewTab },
  { name: "try", title: "Try a row", draw: tryTab },
  { name: "versions", title: "Versions", draw: versionsTab },
];

export async function modelPage({ id, tab, query, signal }) {
  const current = TABS.find(({ name }) => name === tab) ?? TABS[0];
  const model = await get(path`v1/models/${id}?categories=${current.draw === tryTab}`, signal);
  const address = path`v1/models/${model.model}`;
  const outcome = h("div.slot");

  const exporter = (text, format, suffix) => {
    const save = () => download(`${address}/export?format=${format}`, `${model.name}-${model.version}.${suffix}`);
    return h("button", { onclick: attempt(outcome, save) }, text);
  };
  const question = {
    question: `Delete ${model.model}?`,
    detail: "Requests that name it will fail. This cannot be undone.",
  };
  const actions = [
    promoteButton(model),
    exporter("Export", "native", "boostyard"),
    model.params.booster !== "ffm" && exporter("Export for XGBoost", "xgboost", "json"),
    confirmed("Delete", question, () => call("DELETE", address).then(() => go("#/models"))),
  ];
  const facts = [
    model.label !== null && ["Predicts ", h("b", model.label)],
    `${LEARNERS[model.params.booster]}, ${count(model.rounds, model.params.booster === "ffm" ? "epoch" : "round")}`,
    count(model.n_features, "feature"),
    [model.job ? h("a", { href: links.job(model.job) }, "Trained") : "Imported", " ", moment(model.created_at)],
  ];
  const tabLink = (each) =>
    h("a", { href: links.model(model.model, each.name), "aria-current": each === current && "page" }, each.title);
  return [
    heading(model.model, { badges: aliasBadges(model.aliases), facts, actions }),
    outcome,
    h("nav.tabs", { "aria-label": "Model" }, TABS.map(tabLink)),
    await current.draw(model, query, signal),
  ];
}
