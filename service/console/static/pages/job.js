// One job, followed live until it ends.

import { links } from "../address.js";
import { call, download, get, path } from "../api.js";
import { learningCurves } from "../charts/learning-curves.js";
import { announce, h, slot } from "../dom.js";
import { count, duration, moment, number, partName, setting } from "../format.js";
import { attempt } from "../parts/forms.js";
import { isUnfinished, secondsWorked, statusBadge, watch } from "../parts/job-state.js";
import { badge, card, heading, properties, scoreTiles, tile, tiles } from "../parts/layout.js";
import { notice, prose, warnings } from "../parts/notices.js";
import { paged, table } from "../parts/tables.js";
import { best, headline, higherIsBetter } from "../scores.js";

const VERBS = { train: "Train", tune: "Tune", predict: "Predict with" };

export async function jobPage({ id, signal }) {
  const address = path`v1/jobs/${id}`;
  const first = await get(address, signal);
  const { request } = first;
  const outcome = h("div.slot");

  function drawActions(isOpen, model) {
    const button = (text, work) => h("button", { onclick: attempt(outcome, work) }, text);
    if (isOpen) return button("Cancel job", () => call("POST", `${address}/cancel`));
    if (!model) return h("a.button", { href: links.dataset(request.dataset) }, "Back to the dataset");
    if (request.kind === "predict")
      return button("Download predictions", () => download(`${address}/result`, `${id}.csv`));
    return h("a.button.primary", { href: links.model(model) }, `Open ${model}`);
  }

  const [status, actions, notices] = [slot(statusBadge), slot(drawActions), slot(drawNotices)];
  const [scores, chosen, folds, trials] = [slot(drawScores), slot(drawChosen), slot(drawFolds), slot(drawTrials)];
  const [progress, curves] = [progressBar(request.kind), learningCurves()];

  function show(job) {
    const hadFocus = actions.contains(document.activeElement);
    status.show(job.status);
    actions.show(isUnfinished(job), job.status === "succeeded" && job.model);
    if (hadFocus) actions.firstChild.focus();
    notices.show(job.status, job.error, job.warnings);
    progress.show(job);
    scores.show(job.status === "succeeded" && [job.metrics, job.best_round, secondsWorked(job.seconds)]);
    curves.show(job.history, job.best_round);
    chosen.show(job.chosen);
    folds.show(job.folds);
    trials.show(job.trials, isUnfinished(job), headline(job.metrics)?.metric);
    if (job !== first && !isUnfinished(job)) announce(`Job ${job.status}`);
    return isUnfinished(job);
  }

  if (show(first)) watch(`${address}?wait=0.25`, { pause: 50, signal, outcome }, show);
  const facts = [
    request.label && ["Predicts ", h("b", request.label)],
    h("a", { href: links.dataset(request.dataset) }, "Dataset"),
    moment(first.created_at),
    h("code", id),
  ];
  return [
    heading(`${VERBS[request.kind]} ${request.model}`, { badges: status, facts, actions }),
    [outcome, notices, progress, scores, curves, chosen, folds, trials],
    h("details", h("summary", "The request, with its defaults"), h("pre", JSON.stringify(request, null, 2))),
  ];
}

function progressBar(kind) {
  const [stage, amount, bar] = [h("strong"), h("span.hint"), h("progress", { "aria-label": "Progress" })];
  const element = h("div.card.sending", stage, amount, bar);
  element.show = (job) => {
    const { round, total, stage: name } = job.progress;
    const [working, unit] = kind === "predict" ? ["scoring", "Row"] : ["training", "Round"];
    element.hidden = !isUnfinished(job);
    stage.textContent = job.status === "queued" ? "waiting for a worker" : (name ?? (round ? working : "preparing"));
    amount.textContent = round ? `${unit} ${number(round)} of ${number(total)}` : "";
    round ? (bar.value = round / total) : bar.removeAttribute("value");
  };
  return element;
}

function drawNotices(status, error, texts) {
  return [
    error && notice("danger", { role: "alert" }, h("strong", `${error.title}. `), prose(error.detail)),
    status === "cancelled" && notice("plain", "This job was cancelled. Nothing of it was published."),
    warnings(texts),
  ];
}

function drawScores(result) {
  if (!result) return null;
  const [metrics, rounds, seconds] = result;
  return tiles(
    ["validation", "train"].map((part) => scoreTiles(metrics[part], partName(part))),
    rounds !== null && tile("Rounds kept", number(rounds)),
    tile("Time", duration(seconds)),
  );
}

function drawChosen(chosen) {
  if (!chosen) return null;
  const pairs = Object.entries({ ...chosen.params, num_boost_round: chosen.num_boost_round });
  return card("Chosen settings", {}, properties(pairs.map(([name, value]) => [name, setting(value)])));
}

function drawFolds(folds) {
  if (!folds?.length) return null;
  const columns = [
    { title: "Metric", cell: (metric) => metric },
    ...folds.map((fold, at) => ({ title: `Fold ${at + 1}`, kind: "number", cell: (metric) => number(fold[metric]) })),
  ];
  const hint = "Each is scored by a model that was trained on the others.";
  return card("Folds", { hint }, table("Folds", columns, Object.keys(folds[0])));
}

const TRIALS_SHOWN = 10;

/** The latest while the search goes on, and afterwards all, the best first. */
function drawTrials(trials, isOpen, metric) {
  if (!trials?.length) return null;
  const isComplete = (trial) => trial.state === "complete";
  const top =
    metric &&
    best(
      metric,
      trials.filter(isComplete).map((trial) => trial.score),
    );
  const state = (trial) =>
    isComplete(trial) && trial.score === top
      ? badge("best", "good")
      : badge(trial.state, trial.state === "failed" ? "danger" : "plain");
  const names = [...new Set(trials.flatMap((trial) => Object.keys(trial.params)))];
  const columns = [
    { title: "Trial", cell: (trial) => trial.number },
    { title: "State", cell: state },
    { title: metric ?? "Score", kind: "number", cell: (trial) => number(trial.score) },
    { title: "Rounds", kind: "number", cell: (trial) => number(trial.rounds) },
    { title: "Time", kind: "number", cell: (trial) => duration(trial.seconds) },
    ...names.map((name) => ({ title: name, kind: "number", cell: (trial) => setting(trial.params[name]) })),
  ];
  const draw = (shown) => table("Trials", columns, shown);
  const tried = count(trials.length, "trial");
  if (isOpen)
    return card("Trials", { hint: `${tried} so far, the latest first.` }, draw(trials.slice(-TRIALS_SHOWN).reverse()));
  const sign = metric ? (higherIsBetter(metric) ? -1 : 1) : 0;
  const ranked = trials.toSorted(
    (one, other) => isComplete(other) - isComplete(one) || sign * (one.score - other.score),
  );
  const hint = `${tried}. A pruned one was dropped early, as it had fallen behind.`;
  return card("Trials", { hint }, paged(ranked, { size: TRIALS_SHOWN, noun: "trials" }, draw));
}
