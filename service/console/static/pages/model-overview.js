// How good a model is, and what it goes by.

import { bar } from "../charts/bars.js";
import { confusionMatrix } from "../charts/confusion.js";
import { rocCurves } from "../charts/roc.js";
import { scatter } from "../charts/scatter.js";
import { fill, h } from "../dom.js";
import { count, number, partName, percent, setting } from "../format.js";
import { evaluate, evaluationForm } from "../parts/evaluation.js";
import { select } from "../parts/forms.js";
import { card, properties, scoreTiles, tile, tiles } from "../parts/layout.js";
import { empty, loader, notice, warnings } from "../parts/notices.js";
import { clipped, paged, table } from "../parts/tables.js";

const MEASURES = {
  gain: "How much the splits on each feature improved the fit.",
  cover: "How much of the data reaches the splits on each feature.",
  count: "How many splits use each feature.",
  effect: "How much each feature moves the answer from row to row.",
  weight: "The size of each feature's weights.",
  factors: "The size of each feature's factors.",
};

export async function overviewTab(model, query, signal) {
  const results = loader(signal);
  const ownScores = model.metrics.validation ? "Rows held out in training" : "Scores from training";
  const form = await evaluationForm(model, { query, signal, ownScores }, (choice) =>
    results.load(async (wanted) => (choice ? evaluated(model, choice, wanted) : fromTraining(model))),
  );
  const settings = Object.entries(model.params).map(([name, value]) => [name, setting(value)]);
  return [
    form,
    results,
    h("div.columns", importanceCard(model.importance), model.coefficients && coefficientsCard(model)),
    h("details", h("summary", "All parameters"), h("div.card", properties(settings))),
  ];
}

function fromTraining(model) {
  const { metrics, diagnostics } = model;
  const scores = ["validation", "train"].flatMap((part) => scoreTiles(metrics[part], partName(part)));
  const remedy = "Choose a dataset above to evaluate it.";
  if (!scores.length) return h("div.card", empty("This model came without scores", remedy));
  return [
    !metrics.validation && notice("warning", `No rows were held out, so these scores flatter the model. ${remedy}`),
    performance(model, scores, diagnostics, "Held-out"),
    metrics.validation && !diagnostics && notice("plain", `Training kept no rows for charts. ${remedy}`),
  ];
}

async function evaluated(model, { request, wasTrainedOn }, signal) {
  const reply = await evaluate(model, { ...request, diagnostics: true }, signal);
  const caution = " The model has seen these rows, so expect it to do worse on new ones.";
  const part = wasTrainedOn(model) ? "Training" : "Dataset";
  return [
    wasTrainedOn(model) && notice("warning", h("strong", "This is the training data."), caution),
    warnings(reply.warnings),
    performance(model, scoreTiles(reply.metrics, part), reply.diagnostics, part),
  ];
}

function performance(model, scores, diagnostics, part) {
  if (!diagnostics) return tiles(scores);
  const { rows, roc, confusion, sample } = diagnostics;
  const isRanking = model.params.objective.startsWith("rank:");
  return [
    tiles(
      scores,
      confusion && accuracyTile(confusion, part),
      tile(`${part} rows`, number(rows), "Scored for the charts"),
    ),
    h(
      "div.columns",
      roc.length > 0 && rocCurves(roc, model.classes.length),
      confusion && confusionMatrix(confusion),
      sample.length > 0 && scatter(sample, rows, isRanking),
    ),
  ];
}

/** It cannot be told where several classes share a cell. */
function accuracyTile({ classes, counts }, part) {
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const share = sum(counts.map((row, at) => row[at])) / sum(counts.flat());
  return counts.length === classes.length && tile(`${part} accuracy`, percent(share), "Higher is better");
}

function importanceCard(importance) {
  const [hint, body] = [h("span"), h("div.slot")];

  function show(measure) {
    const ranked = Object.entries(importance[measure]).sort(([, one], [, other]) => other - one);
    const total = ranked.reduce((sum, [, amount]) => sum + amount, 0);
    const columns = [
      { title: "Feature", cell: ([name]) => clipped(name) },
      {
        title: h("span.unseen", "Amount"),
        kind: "wide",
        cell: ([, amount]) => bar(0, amount, [0, ranked[0][1]], number(amount)),
      },
      { title: "Share", kind: "number", cell: ([, amount]) => percent(amount / total) },
    ];
    const draw = (shown) => table("Importance", columns, shown);
    const none = empty("No feature is used", "The model gives every row the same answer.");
    fill(hint, MEASURES[measure]);
    fill(body, total ? paged(ranked, { size: 15, noun: "features", nameOf: ([name]) => name }, draw) : none);
  }

  const measures = Object.keys(importance);
  show(measures[0]);
  const tools = select(measures, null, { "aria-label": "Measure", onchange: ({ target }) => show(target.value) });
  return card("Importance", { hint, tools }, body);
}

function coefficientsCard({ coefficients, intercept, classes }) {
  const outputs = [intercept].flat().map((_, at, all) => ({
    title: all.length > 1 ? clipped(classes?.[at] ?? `Output ${at + 1}`) : "Coefficient",
    kind: "number",
    cell: ([, values]) => number([values].flat()[at]),
  }));
  const columns = [{ title: "Term", kind: "wide", cell: ([name]) => clipped(name) }, ...outputs];
  const terms = [["(intercept)", intercept], ...Object.entries(coefficients)];
  const draw = (shown) => table("Coefficients", columns, shown);
  const hint = `${count(terms.length, "term")}, in the units of the input.`;
  return card("Coefficients", { hint }, paged(terms, { size: 15, noun: "terms", nameOf: ([name]) => name }, draw));
}
