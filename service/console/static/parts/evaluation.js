// Choosing a dataset to score models on.

import { remember } from "../address.js";
import { call, getAll, path } from "../api.js";
import { fill, h } from "../dom.js";
import { count, datasetName, moment } from "../format.js";
import { field, options, select } from "./forms.js";

export function evaluate(model, request, signal) {
  return call("POST", path`v1/models/${model.model}/evaluate`, { json: request, signal });
}

/**
 * A form that calls `onChoice` with null for the scores from training, or with { request, wasTrainedOn }:
 * once for what the address says, and again whenever it is sent.
 */
export async function evaluationForm(model, { query, signal, ownScores }, onChoice) {
  const datasets = new Map((await getAll("v1/datasets", signal)).map((dataset) => [dataset.id, dataset]));
  const contentOf = (dataset) => dataset && JSON.stringify([dataset.rows, dataset.columns, dataset.sparse]);
  // A file that was uploaded twice is still the training data.
  const isTrainingData = (dataset, version) => contentOf(dataset) === contentOf(datasets.get(version.dataset));
  const describe = (dataset) => {
    const note = isTrainingData(dataset, model) ? "training data" : moment(dataset.created_at);
    return [dataset.id, `${datasetName(dataset)} (${count(dataset.rows, "row")}, ${note})`];
  };
  const picker = select([["", ownScores], ...[...datasets.values()].map(describe)], query.get("dataset"), {
    onchange: offerLabels,
  });
  const label = select([]);
  const labelField = field("Label column", label);

  /** Only where the model cannot tell, as one from XGBoost cannot. */
  function offerLabels() {
    const dataset = datasets.get(picker.value);
    const names = dataset?.columns.map((column) => column.name) ?? [];
    labelField.hidden = !dataset || dataset.sparse !== null || names.includes(model.label);
    fill(label, options(labelField.hidden ? [] : names, query.get("label") ?? names.at(-1)));
  }

  function choose() {
    const dataset = datasets.get(picker.value);
    const request = { dataset: picker.value, label: label.value || undefined };
    onChoice(dataset ? { request, wasTrainedOn: (version) => isTrainingData(dataset, version) } : null);
  }

  function onsubmit(event) {
    event.preventDefault();
    remember({ dataset: picker.value, label: label.value });
    choose();
  }

  offerLabels();
  choose();
  return h("form.toolbar", { onsubmit }, field("Measured on", picker), labelField, h("button", "Evaluate"));
}
