// Draws the page that the address names. A page is an async function from { id, tab, query, signal } to its content.

import { here, refresh } from "./address.js";
import { ApiError, key } from "./api.js";
import { fill, h } from "./dom.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage } from "./pages/datasets.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { keyPage } from "./pages/key.js";
import { modelPage } from "./pages/model.js";
import { modelsPage } from "./pages/models.js";
import { prose } from "./parts/notices.js";

const SECTIONS = new Map([
  ["datasets", { list: datasetsPage, item: datasetPage }],
  ["jobs", { list: jobsPage, item: jobPage }],
  ["models", { list: modelsPage, item: modelPage }],
]);

const main = document.querySelector("main");
const forgetKey = document.getElementById("forget-key");
let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { steps, query } = here();
  const [section = "datasets", id, tab] = steps;
  main.ariaBusy = "true";
  const content = await draw(section, id, { tab, query, signal }).catch(failurePage);
  if (signal.aborted) return;

  fill(main, content).ariaBusy = "false";
  for (const link of document.querySelectorAll(".masthead nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  forgetKey.hidden = key.get() === null;
  document.title = `${main.querySelector("h1").textContent} · boostyard`;
  const start = main.querySelector("[data-start]") ?? Object.assign(main.querySelector("h1"), { tabIndex: -1 });
  start.focus({ preventScroll: true });
  scrollTo(0, history.state?.scrollY ?? 0);
}

async function draw(section, id, view) {
  const page = SECTIONS.get(section)?.[id ? "item" : "list"];
  if (!page)
    throw new ApiError({ title: "Not found", status: 404, detail: "The console has no page at this address." });
  return page({ ...view, id: id && decodeURIComponent(id) });
}

function failurePage(error) {
  if (error.needsKey) return keyPage(error);
  const remedy =
    error.status === 404
      ? h("a.button", { href: "#/datasets" }, "Back to the start")
      : h("button", { onclick: refresh }, "Try again");
  return h("section.card.alone", h("h1", error.title ?? "Something went wrong"), h("p", prose(error.message)), remedy);
}

forgetKey.addEventListener("click", () => {
  key.forget();
  refresh();
});
history.scrollRestoration = "manual"; // the browser would do it before the page has loaded its data
addEventListener("scrollend", () => history.replaceState({ scrollY }, ""));
addEventListener("hashchange", show);
addEventListener("refresh", show);
show();
