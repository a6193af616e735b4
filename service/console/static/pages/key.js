// Shown in place of any page that the server will not give without its key.

import { refresh } from "../address.js";
import { key } from "../api.js";
import { h } from "../dom.js";
import { field } from "../parts/forms.js";
import { notice } from "../parts/notices.js";

export function keyPage(error) {
  const refusal = error.status === 403 ? "That key can only predict. Enter the API key." : "That key is wrong.";
  const wasRefused = key.get() !== null;
  key.forget();
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    title: "ASCII, without spaces",
    autocomplete: "current-password",
    "data-start": true,
  });

  function onsubmit(event) {
    event.preventDefault();
    key.set(input.value.trim());
    refresh();
  }

  return h(
    "form.card.alone",
    { onsubmit },
    h("h1", "This server needs a key"),
    h("p", "Enter the one that it has in ", h("code", "BOOSTYARD_API_KEY"), "."),
    field("API key", input, "It is kept until you close this tab."),
    wasRefused && notice("danger", { role: "alert" }, refusal),
    h("button.primary", "Continue"),
  );
}
