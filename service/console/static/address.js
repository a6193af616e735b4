// Where the console is. All of it lies after the #, so every view can be bookmarked and the server needs no routes.

import { path } from "./api.js";

export const links = {
  dataset: (id) => path`#/datasets/${id}`,
  job: (id) => path`#/jobs/${id}`,
  model: (reference, tab) => path`#/models/${reference}` + (tab ? `/${tab}` : ""),
};

export function here() {
  const [, route, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { steps: route.split("/").filter(Boolean), query: new URLSearchParams(query) };
}

export function go(link) {
  location.hash = link;
}

/** Draw this page again, from what the server now has. */
export function refresh() {
  dispatchEvent(new Event("refresh"));
}

/** Put a choice in the address, with no new step for the back button. An empty value removes it. */
export function remember(choices) {
  const { steps, query } = here();
  for (const [name, value] of Object.entries(choices)) value ? query.set(name, value) : query.delete(name);
  history.replaceState(history.state, "", `#/${steps.join("/")}${query.size ? `?${query}` : ""}`);
}
