// Saying that something is under way, is empty, or has gone wrong.

import { refresh } from "../address.js";
import { fill, h } from "../dom.js";

/** The server marks names with backticks. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));

export const notice = (tone, ...content) => h(`div.notice.${tone}`, ...content);

export const warnings = (texts) => texts.map((text) => notice("warning", prose(text)));

export const empty = (title, ...content) => h("div.empty", h("strong", title), h("p", ...content));

export function failure(error) {
  if (error.name === "AbortError") return null;
  if (error.needsKey) refresh(); // which asks for it
  const title = error.title && h("strong", `${error.title}. `);
  return notice("danger", { role: "alert" }, title, prose(error.message));
}

/** A place for content that takes a request to make. Only the latest call of `load` is shown. */
export function loader(signal) {
  const element = h("div.stack.loader");
  let latest;
  element.load = (make) => {
    latest?.abort();
    latest = new AbortController();
    const wanted = AbortSignal.any([signal, latest.signal]);
    element.ariaBusy = "true";
    make(wanted)
      .catch(failure)
      .then((content) => {
        if (!wanted.aborted) fill(element, content).ariaBusy = "false";
      });
    return element;
  };
  return element;
}
