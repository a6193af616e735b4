// Fields, and buttons that call the server.

import { fill, h, newId } from "../dom.js";
import { failure } from "./notices.js";

export function field(label, control, hint) {
  control.id = newId();
  const note = hint && h("small", { id: newId() }, hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  return h("div.field", h("label", { for: control.id }, label), control, note);
}

/** Each choice is [value, text], or one string for both. */
export function options(choices, chosen) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
}

export const select = (choices, chosen, attributes = {}) => h("select", attributes, options(choices, chosen));

export function modelNameInput(value) {
  const title = "Letters, digits, '_', '.' and '-', starting with a letter or digit";
  return h("input", { value, title, required: true, maxlength: 128, pattern: "[A-Za-z0-9][\\w.\\-]*" });
}

/** A handler that runs once at a time, and reports a failure in `outcome`. Unlike `disabled`, it keeps the focus. */
export function attempt(outcome, work) {
  return async (event) => {
    event.preventDefault();
    const control = event.submitter ?? event.currentTarget;
    if (control.ariaDisabled) return;
    control.ariaDisabled = "true";
    fill(outcome);
    try {
      await work();
    } catch (error) {
      fill(outcome, failure(error));
    }
    control.ariaDisabled = null;
  };
}

/** A button that asks first. */
export function confirmed(text, { question, detail, verb = text, tone = "danger" }, work) {
  function ask() {
    const [outcome, id] = [h("div.slot"), newId()];
    const onclick = attempt(outcome, () => work().then(() => dialog.close()));
    const dialog = h(
      "dialog",
      { "aria-labelledby": id, onclose: () => dialog.remove() },
      h("h2", { id }, question),
      h("p", detail),
      outcome,
      h("div.row", h("button", { onclick: () => dialog.close() }, "Cancel"), h(`button.${tone}`, { onclick }, verb)),
    );
    document.querySelector("main").append(dialog);
    dialog.showModal();
  }
  return h("button", { type: "button", onclick: ask }, text);
}
