// What the list of jobs and a job's own page both show and do.

import { get } from "../api.js";
import { fill } from "../dom.js";
import { badge } from "./layout.js";
import { failure } from "./notices.js";

const TONES = { queued: "plain", running: "active", succeeded: "good", failed: "danger", cancelled: "plain" };
const RETRY_MILLISECONDS = 2000;

export const isUnfinished = (job) => job.status === "queued" || job.status === "running";

export const statusBadge = (status) => badge(status, TONES[status]);

export const secondsWorked = ({ queued, ...phases }) => Object.values(phases).reduce((sum, each) => sum + each, 0);

/**
 * Ask for `address` again and again, until `onReply` returns false or the page is left. It outlasts a restart.
 * The event stream would do too, but EventSource cannot send a key, and asking never falls behind a long history.
 */
export async function watch(address, { pause, signal, outcome }, onReply) {
  const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
  let isFailing = false;
  while (!signal.aborted) {
    await sleep(isFailing ? RETRY_MILLISECONDS : pause);
    try {
      const reply = await get(address, signal);
      if (isFailing) fill(outcome);
      isFailing = false;
      if (!onReply(reply)) return;
    } catch (error) {
      if (!isFailing || !error.mayPass) fill(outcome, failure(error));
      if (!error.mayPass) return;
      isFailing = true;
    }
  }
}
