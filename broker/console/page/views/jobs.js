// A queue's jobs in one state, page by page.

import { missingPartition } from "../parts/catalog.js";
import { preview } from "../parts/content.js";
import { el } from "../parts/dom.js";
import { count, duration, moment, plural, queueName } from "../parts/format.js";
import { actionButton, Outcome } from "../parts/outcome.js";
import { Pager } from "../parts/pager.js";
import { href } from "../parts/place.js";
import { watch } from "../parts/poll.js";
import { Table } from "../parts/table.js";
import { card, empty, form, textInput } from "../parts/widgets.js";
import { STATES } from "./depths.js";
import { openJob } from "./job.js";

/**
 * @import { JobState, StoredJob } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Column } from "../parts/table.js"
 * @import { Place } from "./depths.js"
 */

const PAGE = 25;

/**
 * @param {Context} context
 * @param {Place} place
 * @param {() => void} recount
 */
export function jobsCard(context, place, recount) {
  const { client, params, signal } = context;
  const { state } = STATES.find((it) => it.state === params.state) ?? STATES[0];
  const outcome = new Outcome();
  const refresh = () => {
    reread();
    recount();
  };

  /** @param {string} [job] */
  const retry = async (job) => {
    const { retried } = await client.retry({ ...place, job }).finally(refresh);
    return `Made ${plural(retried, "job")} ready again.`;
  };
  const purge = async () => {
    const { removed } = await client.purge({ ...place, state }).finally(refresh);
    return `Removed ${plural(removed, "job")}.`;
  };
  /** @param {string} job */
  const open = (job) => openJob(context, { ...place, job }, refresh);

  const table = jobTable(state, open, (job) => actionButton("Retry", outcome, () => retry(job)));
  const pager = new Pager(() => reread());
  const { element: caveat, refresh: reread } = watch(signal, async () => {
    const reply = await pager.read(
      (page) => client.peek({ ...place, state, limit: PAGE, page }),
      ({ jobs }) => jobs,
    );
    const lost = missingPartition(reply);
    table.show(reply.jobs, !lost);
    return lost;
  });

  const id = textInput({ placeholder: "Find a job by its id", "aria-label": "Job id" });
  const all = `every ${state} job of ${queueName(place)}`;
  const tools = [
    stateTabs(place, state),
    form("tools", () => id.value.trim() && open(id.value.trim()), id),
    state === "dead" && actionButton("Retry all", outcome, retry, `Run ${all} again?`),
    actionButton("Purge", outcome, purge, `Remove ${all} for good?`),
    pager.element,
  ];
  const element = card("Jobs", tools, outcome.element, caveat, table.element);
  return { element, refresh };
}

/**
 * @param {Place} place
 * @param {JobState} current
 */
function stateTabs(place, current) {
  const tabs = STATES.map(({ state, title }) => {
    const attributes = {
      id: `state-${state}`,
      href: href("queues", { ...place, state }),
      "aria-current": state === current && "page",
    };
    return el("a", attributes, title);
  });
  return el("nav", { "aria-label": "States" }, ...tabs);
}

/**
 * @param {JobState} state
 * @param {(job: string) => void} open
 * @param {(job: string) => HTMLElement} retryButton
 * @returns {Table<StoredJob>}
 */
function jobTable(state, open, retryButton) {
  /** @param {StoredJob} job */
  const content = (job) => {
    const label = job.bucket === undefined ? preview(job) : `Bucket ${job.bucket}`;
    const onclick = open.bind(undefined, job.job);
    return el("button", { class: "plain", title: "Inspect", onclick }, label);
  };
  /** @type {Record<JobState, Column<StoredJob>[]>} */
  const particulars = {
    ready: [],
    delayed: [["Due", (job) => job.at !== undefined && moment(job.at), "number"]],
    leased: [
      ["Worker", (job) => job.worker, "name"],
      ["Progress", (job) => job.progress?.toString(), "name"],
      ["Running for", (job) => job.age !== undefined && duration(job.age), "number"],
    ],
    dead: [
      ["Reason", (job) => el("div", {}, job.reason), "reason"],
      ["Action", (job) => retryButton(job.job), "number"],
    ],
  };
  return new Table(
    [
      ["Job", (job) => el("code", {}, job.job), "muted"],
      ["Data", content, "fill"],
      ["Key", (job) => job.key, "name"],
      ["Priority", (job) => count(job.priority), "number"],
      ["Attempts", (job) => count(job.attempt), "number"],
      ...particulars[state],
    ],
    (job) => [job.job, job.bucket],
    empty(`No job is ${state}.`),
  );
}
