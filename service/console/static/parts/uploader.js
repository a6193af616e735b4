// Dropping in a file, and saying how to read it.

import { go, links } from "../address.js";
import { get, upload } from "../api.js";
import { fill, h } from "../dom.js";
import { percent } from "../format.js";
import { field, select } from "./forms.js";
import { failure, loader, prose } from "./notices.js";

export function uploader(signal) {
  const [outcome, fields] = [h("div.slot"), loader(signal)];
  const form = h("form", { onsubmit: (event) => event.preventDefault() }, fields);
  const ontoggle = () => fields.hasChildNodes() || fields.load(optionFields);
  const reading = h("details", { ontoggle }, h("summary", "Reading options"), form);
  let sending;

  async function send(file) {
    if (!file) return;
    sending?.abort();
    const mine = (sending = new AbortController());
    const [bar, state] = [
      h("progress", { "aria-label": "Upload" }),
      h("span", { role: "status" }, `Sending ${file.name}`),
    ];
    const amount = h("span.hint");
    fill(outcome, h("div.sending", state, amount, h("button", { onclick: () => mine.abort() }, "Cancel"), bar));

    function onProgress(share) {
      [bar.value, amount.textContent] = [share, share < 1 ? percent(share) : ""];
      if (share < 1) return;
      bar.removeAttribute("value");
      state.textContent = `Reading ${file.name}`;
    }

    try {
      const dataset = await upload(`v1/datasets?${chosenOptions(form)}`, file, onProgress, mine.signal);
      if (!signal.aborted) go(links.dataset(dataset.id)); // whoever has moved on finds it in the list
    } catch (error) {
      if (sending !== mine) return;
      reading.open ||= error.status === 422;
      fill(outcome, failure(error), h("div", h("button", { onclick: () => send(file) }, `Send ${file.name} again`)));
    }
  }

  function onchange({ target }) {
    send(target.files[0]);
    target.value = ""; // or choosing the same file again would do nothing
  }

  const zone = h(
    "label.dropzone",
    h("input.unseen", { type: "file", onchange }),
    h("strong", "Drop a file here, or ", h("u", "choose one")),
    h("span.hint", "CSV, Parquet, Arrow, JSON, Excel, LIBSVM or libffm"),
  );
  acceptDrops(zone, send, signal);
  return h("section.stack", { "aria-label": "Upload" }, zone, outcome, reading);
}

/** Anywhere in the window, as a near miss would make the browser leave for the file. */
function acceptDrops(zone, onFile, signal) {
  for (const type of ["dragover", "dragleave", "drop"]) {
    const listener = (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop") onFile(event.dataTransfer.files[0]);
    };
    addEventListener(type, listener, { signal });
  }
}

/** From the API's own description, so that every option that a refusal may name is here. */
async function optionFields(signal) {
  const { parameters } = (await get("openapi.json", signal)).paths["/v1/datasets"].post;
  const fields = parameters.filter((parameter) => parameter.in === "query").map(optionField);
  return h("div.fields", fields);
}

function optionField({ name, description, schema }) {
  const { type, enum: choices = type === "boolean" && ["true", "false"] } = schema.anyOf?.[0] ?? schema;
  const control = choices
    ? select([["", "Default"], ...choices.filter((choice) => choice.trim())], "", { name })
    : h(type === "array" ? "textarea" : "input", { name, rows: 1, type: type === "integer" && "number" });
  return field(h("code", name), control, prose(description.replace("Repeatable", "One to a line")));
}

function chosenOptions(form) {
  const pairs = [...new FormData(form)].flatMap(([name, text]) => text.split(/\r?\n/).map((line) => [name, line]));
  return new URLSearchParams(pairs.filter(([, value]) => value));
}
