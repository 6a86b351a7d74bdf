// One queue: its counts, its depth over time, and its jobs, of which the dead can be retried.

import { chart } from "../parts/chart.js";
import { inspectable } from "../parts/content.js";
import { el, update } from "../parts/dom.js";
import { clip, count, domainName, duration, plural } from "../parts/format.js";
import { href } from "../parts/place.js";
import { poll } from "../parts/poll.js";
import { Table } from "../parts/table.js";
import { badge, card, empty, Outcome, Pager, tile } from "../parts/widgets.js";

/**
 * @import { Counts, JobState, Stats, StoredJob } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Column } from "../parts/table.js"
 * @import { Depths } from "./queues.js"
 *
 * @typedef {{ domain: string, queue: string }} Place
 */

const PAGE = 25;

/** @type {{ state: JobState, title: string, tone: string }[]} */
const STATES = [
  { state: "ready", title: "Ready", tone: "info" },
  { state: "delayed", title: "Delayed", tone: "warn" },
  { state: "leased", title: "Leased", tone: "good" },
  { state: "dead", title: "Dead", tone: "bad" },
];

/**
 * @param {Context} context
 * @param {Place} place
 * @param {(counts: Counts) => Depths} record
 */
export function queueView(context, place, record) {
  const outcome = new Outcome();
  const tiles = el("div", { class: "tiles" });
  const plot = el("div", { class: "chart" });
  const read = async () => {
    const stats = await context.client.stats(place);
    const depths = record(stats);
    const lines = STATES.map(({ state, tone }) => ({ series: depths[state], tone }));
    update(tiles, ...counts(stats));
    update(plot, chart("Jobs by state, over time", lines, plot.clientWidth));
    const lost = stats.partitions?.find((it) => it.unavailable);
    outcome.report(lost && `Partition ${lost.partition} is not counted: ${lost.unavailable}`);
  };
  const recount = poll(context.signal, read, (error) => error && outcome.report(error));
  const legend = STATES.map(({ title, tone }) =>
    el("span", { class: "check muted" }, el("span", { class: `dot ${tone}` }), title),
  );
  return [
    el(
      "h1",
      {},
      el("a", { href: "#queues" }, "Queues"),
      " / ",
      place.queue,
      badge(domainName(place.domain)),
    ),
    outcome.element,
    tiles,
    card("Depth over time", legend, plot),
    jobsCard(context, place, recount),
  ];
}

/** @param {Stats} stats */
function counts(stats) {
  const isStuck = stats.ready > 0 && stats.workers === 0 && stats.leased === 0;
  return [
    ...STATES.map(({ state, title }) => tile(title, count(stats[state]))),
    tile("Workers", count(stats.workers), isStuck && badge("nobody is working", "warn")),
    tile("Longest wait", stats.ready ? duration(stats.oldest) : "–"),
  ];
}

/**
 * @param {Context} context
 * @param {Place} place
 * @param {() => void} recount
 */
function jobsCard({ client, params, signal }, place, recount) {
  const { state } = STATES.find((it) => it.state === params.state) ?? STATES[0];
  const problems = new Outcome();
  const outcome = new Outcome();

  /** @param {string} [job] */
  const retry = (job) =>
    outcome.of(async () => {
      const { retried } = await client.retry({ ...place, job });
      refresh();
      recount();
      return `Made ${plural(retried, "job")} ready again.`;
    });
  const retryAll = () => confirm(`Run every dead job of ${place.queue} again?`) && retry();

  const table = jobTable(state, retry);
  const pager = new Pager(() => refresh());
  const read = async () => {
    const { jobs, next } = await client.peek({ ...place, state, limit: PAGE, page: pager.page });
    table.show(jobs);
    pager.arrived(next);
  };
  const refresh = poll(signal, read, (error) => problems.report(error));

  const tabs = STATES.map((it) => {
    const attributes = {
      id: `state-${it.state}`,
      href: href("queues", { ...place, state: it.state }),
      "aria-current": it.state === state && "page",
    };
    return el("a", attributes, it.title);
  });
  const tools = [
    state === "dead" && el("button", { onclick: retryAll }, "Retry all"),
    pager.element,
    el("nav", { "aria-label": "States" }, ...tabs),
  ];
  return card("Jobs", tools, problems.element, outcome.element, table.element);
}

/**
 * @param {JobState} state
 * @param {(job: string) => unknown} retry
 * @returns {Table<StoredJob>}
 */
function jobTable(state, retry) {
  /** @type {Column<StoredJob>[]} */
  const columns = [
    ["Job", (job) => el("code", {}, job.job), "muted"],
    ["Data", (job) => inspectable(`Job ${job.job}`, job, [["Reason", job.reason]]), "fill"],
    ["Priority", (job) => count(job.priority), "number"],
    ["Attempts", (job) => count(job.attempt), "number"],
  ];
  if (state === "dead") {
    columns.push(
      ["Reason", (job) => clip(job.reason ?? "", 200), "reason"],
      ["Action", (job) => el("button", { onclick: () => retry(job.job) }, "Retry"), "number"],
    );
  }
  return new Table(columns, (job) => [job.job, job.attempt], empty(`No job is ${state}.`));
}
