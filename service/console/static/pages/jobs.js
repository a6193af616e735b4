// Every job, newest first.

import { links } from "../address.js";
import { get } from "../api.js";
import { h, slot } from "../dom.js";
import { duration, moment } from "../format.js";
import { isUnfinished, secondsWorked, statusBadge, watch } from "../parts/job-state.js";
import { heading, headlineScore } from "../parts/layout.js";
import { empty } from "../parts/notices.js";
import { clipped, pageAddress, pageLinks, table } from "../parts/tables.js";

export async function jobsPage({ query, signal }) {
  const address = pageAddress("jobs", query);
  const page = await get(address, signal);
  const outcome = h("div.slot");
  const updaters = new Map(page.items.map((job) => [job.id, []]));

  /** A cell that follows its job. The links around it stay, and so does the focus. */
  const live = (pick, draw) => (job) => {
    const cell = slot(draw);
    updaters.get(job.id).push((now) => cell.show(pick(now)));
    return cell.show(pick(job));
  };
  const columns = [
    {
      title: "Model",
      cell: (job) => h("a", { href: links.job(job.id) }, live((now) => now.model ?? now.request.model, clipped)(job)),
    },
    { title: "Status", cell: live((job) => job.status, statusBadge) },
    { title: "Task", cell: ({ request }) => clipped([request.kind, request.label].filter(Boolean).join(" · ")) },
    { title: "Score", cell: live((job) => job.metrics, headlineScore) },
    {
      title: "Time",
      kind: "number",
      cell: live(
        (job) => !isUnfinished(job) && secondsWorked(job.seconds),
        (took) => (took ? duration(took) : "–"),
      ),
    },
    { title: "Submitted", cell: (job) => moment(job.created_at) },
  ];
  if (page.items.some(isUnfinished)) {
    watch(address, { pause: 1500, signal, outcome }, ({ items }) => {
      items.forEach((job) => updaters.get(job.id)?.forEach((update) => update(job)));
      return items.some(isUnfinished);
    });
  }
  const none = empty("No jobs yet", "Open a ", h("a", { href: "#/datasets" }, "dataset"), " and press Train.");
  return [
    heading("Jobs"),
    outcome,
    h("div.card", page.items.length ? table("Jobs", columns, page.items) : none),
    pageLinks("jobs", query, page),
  ];
}
