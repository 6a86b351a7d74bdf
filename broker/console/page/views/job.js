// One job, in a dialog that follows it from state to state, up to its result.

import { inspection } from "../parts/content.js";
import { openDialog } from "../parts/dialog.js";
import { el, refocus, update } from "../parts/dom.js";
import { fieldRow, NumberField, SecondsField } from "../parts/fields.js";
import { count, duration, moment } from "../parts/format.js";
import { actionButton, Outcome } from "../parts/outcome.js";
import { watch } from "../parts/poll.js";
import { empty, field } from "../parts/widgets.js";

/**
 * @import { Client, JobResult, StoredJob } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 *
 * @typedef {import("./depths.js").Place & { job: string }} JobName
 */

/**
 * @param {Context} context
 * @param {JobName} name
 * @param {() => void} changed
 */
export function openJob({ client, signal }, name, changed) {
  const outcome = new Outcome();
  const body = el("div", { class: "job", tabindex: -1 });
  const actions = el("div", { class: "tools actions" });
  /** @type {string | undefined} */
  let shownState;
  let hasActed = false;
  const refresh = () => {
    hasActed = true;
    reread();
    changed();
  };
  const editor = modifyForm(client, name, outcome, refresh);
  editor.hidden = true;

  const read = async () => {
    const followsAction = hasActed;
    hasActed = false;
    const [job, result] = await Promise.all([
      storedJob(client, name),
      client.result(name).catch(unlessNotFound),
    ]);
    const state = job?.bucket === undefined ? job?.state : undefined;
    // What was said of an action no longer holds once the job has moved on by itself.
    if (state !== shownState && !followsAction && !hasActed) outcome.say();
    shownState = state;
    const focused = document.activeElement;
    update(body, job ? details(job, result) : ending(result));
    update(actions, ...jobActions(client, name, state, outcome, refresh));
    editor.hidden = state !== "ready" && state !== "delayed";
    if (!focused?.isConnected || (editor.hidden && editor.contains(focused))) refocus(body);
  };
  const closed = openDialog(`Job ${name.job}`, body, editor, actions, outcome.element);
  const { element: caveat, refresh: reread } = watch(AbortSignal.any([signal, closed]), read);
  body.before(caveat);
}

/** @type {(client: Client, name: JobName) => Promise<StoredJob | undefined>} */
const storedJob = async (client, name) => (await client.peek(name).catch(unlessNotFound))?.jobs[0];

/** @param {{ code?: string }} error */
function unlessNotFound(error) {
  if (error.code !== "not_found") throw error;
  return undefined;
}

/**
 * @param {StoredJob} job
 * @param {JobResult} [result]
 */
function details(job, result) {
  return inspection(job, [
    ["State", job.state],
    ["Bucket", job.bucket?.toString()],
    ["Priority", count(job.priority)],
    ["Attempts", count(job.attempt)],
    ["Key", job.key],
    ["Unique", job.unique],
    ["Due", job.at === undefined ? undefined : moment(job.at)],
    ["Worker", job.worker],
    ["Running for", job.age === undefined ? undefined : duration(job.age)],
    ["Progress", (job.progress ?? result?.progress)?.toString()],
    ["Reason", job.reason],
  ]);
}

/** @param {JobResult} [result] */
function ending(result) {
  if (result?.state !== "done")
    return empty("This job is not in the queue, and has left no result.");
  return inspection(result, [
    ["State", result.data.length > 0 ? "done, with this result" : "done, with no result"],
    ["Progress", result.progress?.toString()],
  ]);
}

/**
 * @param {Client} client
 * @param {JobName} name
 * @param {StoredJob["state"]} state
 * @param {Outcome} outcome
 * @param {() => void} changed
 */
function jobActions(client, name, state, outcome, changed) {
  const retry = async () => {
    await client.retry(name).finally(changed);
    return "Retried.";
  };
  const cancel = async () => {
    await client.cancel(name).finally(changed);
    return "Cancelled.";
  };
  const question = `Remove job ${name.job} for good?`;
  return [
    state === "dead" && actionButton("Retry", outcome, retry),
    state && state !== "leased" && actionButton("Cancel job", outcome, cancel, question),
  ];
}

/**
 * @param {Client} client
 * @param {JobName} name
 * @param {Outcome} outcome
 * @param {() => void} changed
 */
function modifyForm(client, name, outcome, changed) {
  const data = el("textarea", { rows: 2, spellcheck: "false", placeholder: "Unchanged" });
  const priority = new NumberField("New priority", { placeholder: "Unchanged" });
  const delay = new SecondsField("New delay");
  // A new payload takes the place of the content type and the headers too, unless it repeats them.
  const payload = async () => {
    const { contentType, headers } = (await storedJob(client, name)) ?? {};
    return { data: data.value, contentType, headers };
  };
  const modify = async () => {
    const changes = { priority: priority.value, delay: delay.value };
    await client
      .modify({ ...name, ...changes, ...(data.value && (await payload())) })
      .finally(changed);
    return "Modified.";
  };
  const numbers = fieldRow(priority, delay);
  numbers.append(el("button", {}, "Modify"));
  return outcome.form(modify, field("New data", data), numbers);
}
