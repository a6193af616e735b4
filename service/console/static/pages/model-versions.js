// A name's versions side by side, and which of them serves.

import { links, refresh, remember } from "../address.js";
import { call, getAll, path } from "../api.js";
import { announce, h } from "../dom.js";
import { LEARNERS, moment, number, partName, setting } from "../format.js";
import { evaluate, evaluationForm } from "../parts/evaluation.js";
import { confirmed } from "../parts/forms.js";
import { aliasBadges, badge, card, headlineScore } from "../parts/layout.js";
import { empty, loader, notice, prose } from "../parts/notices.js";
import { clipped, paged, table } from "../parts/tables.js";
import { best } from "../scores.js";

const isProduction = (version) => version.aliases.includes("production");

/** Of a name's versions, newest first, the one that the bare name means. */
export const serving = (versions) => versions.find(isProduction) ?? versions[0];

export function promoteButton({ model, name, version, aliases }) {
  const question = {
    question: `Promote ${model} to production?`,
    detail: prose(
      `Requests for \`${name}\` get this version at once, and go on getting it when newer ones are trained.`,
    ),
    tone: "primary",
  };
  async function promote() {
    await call("PUT", path`v1/models/${name}/aliases/production`, { json: { version } });
    announce(`${model} is in production`);
    refresh();
  }
  return !isProduction({ aliases }) && confirmed("Promote", question, promote);
}

export async function versionsTab(model, query, signal) {
  const versions = await getAll("v1/models", signal, { name: model.name });
  const rival = [serving(versions), ...versions].find((each) => each.version !== model.version);
  const ticked = new Set(query.get("compare")?.split(" ").map(Number) ?? [model.version, rival?.version]);
  const results = loader(signal);
  let choice;

  function compare() {
    const chosen = versions.filter((each) => ticked.has(each.version)).reverse();
    results.load((wanted) => comparison(chosen, choice, wanted));
  }

  function tick({ model: reference, version }) {
    const onchange = ({ target }) => {
      target.checked ? ticked.add(version) : ticked.delete(version);
      remember({ compare: [...ticked].filter(Boolean).join(" ") });
      compare();
    };
    return h("input", {
      type: "checkbox",
      checked: ticked.has(version),
      "aria-label": `Compare ${reference}`,
      onchange,
    });
  }

  const columns = [
    {
      title: "Version",
      cell: (each) =>
        h(
          "span.tick",
          rival && tick(each),
          h("a", { href: links.model(each.model) }, clipped(each.model)),
          aliasBadges(each.aliases),
        ),
    },
    { title: "Learner", cell: (each) => LEARNERS[each.params.booster] },
    { title: "Score", cell: (each) => headlineScore(each.metrics) },
    { title: "Made", cell: (each) => moment(each.created_at) },
    { title: h("span.unseen", "Action"), kind: "number", cell: promoteButton },
  ];
  const reason = versions.some(isProduction) ? "which is in production" : "the newest, until one is promoted";
  const hint = prose(`Requests for \`${model.name}\` get \`${serving(versions).model}\`, ${reason}.`);
  const again = model.dataset && h("a.button", { href: trainAgain(model) }, "Train another");
  const draw = (shown) => table("Versions", columns, shown);
  const list = card("Versions", { hint, tools: again }, paged(versions, { size: 10, noun: "versions" }, draw));
  if (!rival)
    return [list, h("div.card", empty("Nothing to compare yet", "Train again under the same name to add a version."))];

  const form = await evaluationForm(model, { query, signal, ownScores: "Each version's own scores" }, (chosen) => {
    choice = chosen;
    compare();
  });
  return [list, card("Compare", {}, form, results)];
}

const trainAgain = ({ dataset, name, label }) =>
  `${links.dataset(dataset)}?${new URLSearchParams({ model: name, label })}`;

async function comparison(versions, choice, signal) {
  if (versions.length < 2)
    return empty("Tick two or more versions", "Their scores and settings appear here side by side.");
  const { rows, caution } = choice ? await freshScores(versions, choice, signal) : ownScores(versions);
  const names = [...new Set(versions.flatMap((each) => Object.keys(each.params)))];
  const settings = [
    ["label", ...versions.map((each) => each.label ?? "–")],
    ["rounds", ...versions.map((each) => number(each.rounds))],
    ...names.map((name) => [name, ...versions.map((each) => setting(each.params[name]))]),
  ];
  const differing = settings.filter(([, ...values]) => new Set(values).size > 1);
  const columns = (title) => [
    { title, cell: (row) => row[0] },
    ...versions.map((each, at) => ({ title: `@${each.version}`, cell: (row) => row[at + 1] })),
  ];
  return h(
    "div.stack.comparison",
    { style: { "--versions": versions.length } },
    caution,
    table("Scores", columns("Score"), rows),
    differing.length
      ? table("Settings that differ", columns("Settings that differ"), differing)
      : h("p.hint", "Their settings are the same."),
  );
}

function ownScores(versions) {
  const rows = ["validation", "train"].flatMap((part) => {
    const metrics = new Set(versions.flatMap((each) => Object.keys(each.metrics[part] ?? {})));
    return [...metrics].map((metric) => [
      `${partName(part)} ${metric}`,
      ...versions.map((each) => number(each.metrics[part]?.[metric])),
    ]);
  });
  return {
    rows,
    caution: h(
      "p.hint",
      "These may be of different rows. For a fair contest, evaluate on a dataset that no version has seen.",
    ),
  };
}

/** All by the newest version's metrics, weights and groups, one after another, to spare the server. */
async function freshScores(versions, { request, wasTrainedOn }, signal) {
  const newest = versions.at(-1);
  const first = await evaluate(newest, request, signal);
  const metrics = Object.keys(first.metrics);
  const alike = {
    ...request,
    label: request.label ?? newest.label ?? undefined,
    weight: newest.weight,
    eval_metric: metrics,
  };
  const replies = [];
  for (const version of versions) {
    replies.push(version === newest ? first : await evaluate(version, alike, signal).catch(blame(version)));
  }
  const flattered = versions.filter(wasTrainedOn).map((each) => `@${each.version}`);
  const rows = metrics.map((metric) => {
    const scores = replies.map((reply) => reply.metrics[metric]);
    const isBest = (score) => !flattered.length && score === best(metric, scores);
    return [metric, ...scores.map((score) => [number(score), " ", isBest(score) && badge("best", "good")])];
  });
  const caution = [
    h("strong", `This is the training data of ${flattered.join(", ")}.`),
    " It rewards remembering rows, not predicting new ones.",
  ];
  return { rows, caution: flattered.length > 0 && notice("warning", caution) };
}

const blame = (version) => (error) => {
  throw Object.assign(error, { title: `${version.model} cannot be scored this way` });
};
