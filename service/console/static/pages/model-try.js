// One row, its answer, the reasons for it, and the request that gets it.

import { remember } from "../address.js";
import { call, getIfThere, key, path } from "../api.js";
import { bar } from "../charts/bars.js";
import { waterfall } from "../charts/waterfall.js";
import { curlCommand } from "../curl.js";
import { announce, fill, h } from "../dom.js";
import { number, percent } from "../format.js";
import { select } from "../parts/forms.js";
import { card } from "../parts/layout.js";
import { failure, loader, warnings } from "../parts/notices.js";
import { sparseEditor, tableEditor } from "../parts/row-editors.js";
import { clipped, table } from "../parts/tables.js";

const CLASSES_SHOWN = 5;

export async function tryTab(model, query, signal) {
  const preview = model.dataset && (await getIfThere(path`v1/datasets/${model.dataset}/preview?rows=20`, signal));
  const examples = preview?.rows ?? [];
  const editor = model.sparse || model.n_features > model.features.length ? sparseEditor() : tableEditor(model);
  const [results, origin, command] = [loader(signal), h("span"), h("pre", { tabindex: 0 })];
  let position = Math.max(
    examples.findIndex((_, at) => String(at + 1) === query.get("row")),
    0,
  );

  function predict() {
    const row = editor.read();
    const address = (more) => {
      const options = new URLSearchParams({ ...row.query, ...more });
      return path`v1/models/${model.model}/predict` + (options.size ? `?${options}` : "");
    };
    command.textContent = curlCommand(address(), row.payload, key.get() !== null);
    results.load(async (wanted) => {
      const ask = (more) => call("POST", address(more), { ...row.payload, signal: wanted });
      const reply = await ask();
      const reasons = await ask({ output: "contributions" }).then(
        (parts) => reasonsCard(model, reply, parts, row.values),
        failure,
      );
      return [warnings(reply.warnings), answerCard(model, reply), reasons];
    });
  }

  function showExample() {
    const example = examples[position];
    if (example) editor.set(example);
    const source = example && [
      `Row ${position + 1} of the training data, where `,
      h("b", model.label),
      " is ",
      h("b", String(example[model.label])),
      ".",
    ];
    fill(origin, source || "Fill in what you know. The rest counts as missing.");
  }

  function nextExample() {
    position = (position + 1) % examples.length;
    remember({ row: position + 1 });
    showExample();
    predict();
  }

  function onsubmit(event) {
    event.preventDefault();
    predict();
  }

  function onchange({ target }) {
    if (target.type === "search") return;
    fill(origin, "Your own values.");
    predict();
  }

  showExample();
  predict();
  const buttons = [
    h("button.primary", "Predict"),
    examples.length > 1 && h("button", { type: "button", onclick: nextExample }, "Next example"),
  ];
  const form = h("form.stack", { onsubmit, onchange }, editor.element, h("div.row", buttons));
  return h("div.workbench", card("Row", { hint: origin }, form), results, commandCard(command));
}

function answerCard(model, { predictions: [prediction], probabilities, classes }) {
  const isList = Array.isArray(prediction);
  const text = classes ? String(prediction) : [prediction].flat().map(number).join("  ·  ");
  announce(`Prediction: ${text}`);
  const chances = probabilities?.[0].map((chance, at) => ({ name: classes[at], chance }));
  const columns = [
    { title: "Class", cell: ({ name }) => clipped(name) },
    { title: h("span.unseen", "Bar"), kind: "wide", cell: ({ chance }) => bar(0, chance, [0, 1]) },
    { title: "Probability", kind: "number", cell: ({ chance }) => percent(chance) },
  ];
  const likeliest = chances?.sort((one, other) => other.chance - one.chance).slice(0, CLASSES_SHOWN);
  const isRanking = model.params.objective.startsWith("rank:");
  const hint = isList
    ? `Quantiles ${model.params.quantile_alpha.join(", ")}.`
    : isRanking && "A score, which only orders rows within a group.";
  return card(
    "Prediction",
    { hint },
    h("output.answer", text),
    likeliest && table("Probabilities", columns, likeliest),
  );
}

function reasonsCard(model, { predictions: [prediction] }, { predictions: [contributions] }, values) {
  const body = h("div.slot");
  const outputs = Array.isArray(contributions[0]) && (model.classes ?? model.params.quantile_alpha);
  const show = (at) =>
    fill(
      body,
      waterfall(outputs ? contributions[at] : contributions, (feature) => featureName(model, feature), values),
    );
  const first = outputs ? Math.max(outputs.indexOf(prediction), 0) : 0;
  const onchange = ({ target }) => show(target.selectedIndex);
  const tools = outputs && select(outputs.map(String), String(outputs[first]), { "aria-label": "Explain", onchange });
  show(first);
  return card("Why", { hint: `What each feature adds to ${scaleOf(model)}.`, tools }, body);
}

/** A description lists only so many features. Beyond them, they are numbered on from the first. */
function featureName({ features }, at) {
  const firstIndex = ["f0", "f1"].indexOf(features[0].name);
  return features[at]?.name ?? (firstIndex < 0 ? `Feature ${at + 1}` : `f${firstIndex + at}`);
}

function scaleOf({ params: { objective }, classes }) {
  if (objective.startsWith("binary:logi")) return `the log-odds of “${classes[1]}”`;
  if (objective === "reg:logistic") return "the log-odds";
  if (/poisson|gamma|tweedie|cox/.test(objective)) return "the logarithm of the prediction";
  return classes ? "the score of the class" : "the prediction";
}

function commandCard(command) {
  const said = h("span.hint", { role: "status" });

  async function copy() {
    try {
      await navigator.clipboard.writeText(command.textContent);
      fill(said, "Copied");
    } catch {
      getSelection().selectAllChildren(command); // browsers keep the clipboard from pages that came over plain HTTP
      fill(said, "Selected. Copy it with the keyboard.");
    }
  }

  const tools = h("div.row", said, h("button", { onclick: copy, onblur: () => fill(said) }, "Copy"));
  return card("The same with curl", { tools }, command);
}
