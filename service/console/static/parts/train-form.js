// From a dataset to a job. A label and a name are enough; the rest is folded away.

import { go, links, remember } from "../address.js";
import { call } from "../api.js";
import { h } from "../dom.js";
import { count, LEARNERS } from "../format.js";
import { attempt, field, modelNameInput, select } from "./forms.js";
import { card } from "./layout.js";

const METHODS = [
  ["automatic", "Automatic"],
  ["tune", "Tune, within a time limit"],
  ["manual", "My own settings"],
];
const OBJECTIVES = [
  ["", "Tell from the label"],
  ["reg:squarederror", "A number"],
  ["multi:softprob", "One of several classes"],
  ["count:poisson", "A count"],
  ["reg:tweedie", "An amount that is often zero"],
];
const FOLDS = [["", "Hold out some rows"], ...[3, 5, 10].map((folds) => [String(folds), `${folds} folds`])];
const HELD_OUT = 0.2;

/** `ignored` is a set of column names, which the caller may change before it calls `update`. */
export function trainForm(dataset, query, ignored) {
  const names = dataset.columns.map((column) => column.name);
  const optionalColumn = () => select([["", "None"], ...names]);
  const positive = (value, step) => h("input", { type: "number", value, step, min: step, required: true });
  const controls = {
    label: select([["", "Choose a column"], ...names], query.get("label") ?? likelyLabel(names), {
      required: true,
      onchange: ({ target }) => remember({ label: target.value }),
    }),
    model: modelNameInput(query.get("model") ?? likelyName(dataset)),
    method: select(METHODS),
    seconds: positive(60, 1),
    rounds: positive(100, 1),
    patience: h("input", { type: "number", min: 1, placeholder: "Never" }),
    booster: select(Object.entries(LEARNERS)),
    objective: select(OBJECTIVES),
    folds: select(FOLDS),
    weight: optionalColumn(),
    group: optionalColumn(),
    params: h("textarea.code", { rows: 4, spellcheck: "false", placeholder: '{"eta": 0.1, "max_depth": 6}' }),
  };
  const values = () => Object.fromEntries(Object.entries(controls).map(([name, control]) => [name, control.value]));
  const only = (methods, ...fields) => h("fieldset.stack", { "data-methods": methods }, fields);
  const [outcome, summary] = [h("div.slot"), h("p.hint")];

  async function submit() {
    const job = await call("POST", "v1/jobs", { json: jobRequest(dataset, values(), ignored) });
    go(links.job(job.id));
  }

  function update() {
    const { method, label, weight, group } = values();
    for (const fields of form.querySelectorAll("[data-methods]")) {
      fields.hidden = fields.disabled = !fields.dataset.methods.includes(method);
    }
    const features = names.filter((name) => !ignored.has(name) && ![label, weight, group].includes(name));
    const others = label ? count(features.length, "column") : "the other columns";
    const source = dataset.sparse ? "the file's own label and features" : others;
    summary.textContent = `Learns from ${source}${method === "manual" ? "." : ", and chooses its own settings."}`;
  }

  const more = h(
    "div.stack",
    field("Method", controls.method),
    only("tune", field("Time limit, in seconds", controls.seconds)),
    only("manual", h("div.pair", field("Rounds", controls.rounds), field("Stop early after", controls.patience))),
    only(
      "tune manual",
      field("Learner", controls.booster),
      field("Parameters", controls.params, "JSON, with XGBoost's names. These win over the choices here."),
    ),
    field("Validation", controls.folds),
    field("Kind of answer", controls.objective),
    !dataset.sparse && [
      field("Weight column", controls.weight),
      field("Group column", controls.group, "To rank the rows within each group."),
      h("p.hint", "To leave a column out, untick it under Columns."),
    ],
  );
  const options = h("details", h("summary", "More options"), more);
  const form = h(
    "form.stack",
    { onsubmit: attempt(outcome, submit), onchange: update },
    !dataset.sparse && field("Column to predict", controls.label),
    field("Model name", controls.model, "A name that exists gains a version."),
    options,
    outcome,
    h("button.primary", "Train"),
    summary,
  );
  more.addEventListener("invalid", () => (options.open = true), { capture: true });
  update();
  return { element: card("Train a model", {}, form), update };
}

function jobRequest(dataset, { method, model, label, weight, group, folds, objective, ...own }, ignored) {
  const roles = dataset.sparse ? {} : { label, weight: weight || undefined, group: group || undefined };
  const request = {
    dataset: dataset.id,
    model,
    ...roles,
    ignore: [...ignored].filter((name) => !Object.values(roles).includes(name)),
    params: { objective: objective || undefined },
    validation: folds ? { folds: Number(folds) } : undefined,
  };
  if (method === "automatic") return request;
  request.params = { ...request.params, booster: own.booster, ...parseParams(own.params) };
  if (method === "tune") return { ...request, kind: "tune", time_limit_seconds: Number(own.seconds) };
  return {
    ...request,
    num_boost_round: Number(own.rounds),
    early_stopping_rounds: Number(own.patience) || undefined,
    validation: request.validation ?? { fraction: HELD_OUT },
  };
}

function parseParams(text) {
  const remedy = 'Write the parameters as a JSON object, with double quotes: `{"eta": 0.1}`.';
  let params;
  try {
    params = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`${error.message}. ${remedy}`);
  }
  if (params?.constructor !== Object) throw new Error(remedy);
  return params;
}

const likelyLabel = (names) => names.find((name) => /^(label|target)$/i.test(name));

function likelyName({ name }) {
  const words = (name ?? "")
    .split(".")[0]
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .match(/[A-Za-z0-9]+/g);
  return words?.join("-").toLowerCase().slice(0, 64) ?? "model";
}
