// Each queue's counts over the time for which the page has watched it.

import { Series } from "../parts/chart.js";

/**
 * @import { Counts, JobState } from "../../../../client/js/src/api.js"
 *
 * @typedef {{ domain: string, queue: string }} Place
 */

/** @type {{ state: JobState, title: string, tone: string }[]} */
export const STATES = [
  { state: "ready", title: "Ready", tone: "info" },
  { state: "delayed", title: "Delayed", tone: "warn" },
  { state: "leased", title: "Leased", tone: "good" },
  { state: "dead", title: "Dead", tone: "bad" },
];

const MAX_WATCHED = 500;

/**
 * By domain and queue, the one seen longest ago first.
 * @type {Map<string, Record<JobState, Series>>}
 */
const watched = new Map();

/** @param {Place} place */
export function depthsOf({ domain, queue }) {
  const key = JSON.stringify([domain, queue]);
  const depths = watched.get(key) ?? {
    ready: new Series(),
    delayed: new Series(),
    leased: new Series(),
    dead: new Series(),
  };
  watched.delete(key);
  watched.set(key, depths);
  if (watched.size > MAX_WATCHED) watched.delete(watched.keys().next().value ?? "");
  return depths;
}

/**
 * @param {Place} place
 * @param {Counts} [counts] Without them, the lines have a gap here.
 */
export function recordDepths(place, counts) {
  const depths = depthsOf(place);
  for (const { state } of STATES) {
    if (counts) depths[state].add(counts[state]);
    else depths[state].interrupt();
  }
}
