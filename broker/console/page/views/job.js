// One job, in a dialog that follows it from state to state, up to its result.

import { inspection, openDialog } from "../parts/content.js";
import { el, update } from "../parts/dom.js";
import { NumberField } from "../parts/fields.js";
import { count, moment } from "../parts/format.js";
import { poll } from "../parts/poll.js";
import { actionButton, empty, field, Outcome } from "../parts/widgets.js";

/**
 * @import { Client, StoredJob } from "../../../../client/js/src/api.js"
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
  const [problems, outcome] = [new Outcome(), new Outcome()];
  const body = el("div");
  const refresh = () => {
    reread();
    changed();
  };
  const cancel = async () => {
    await client.cancel(name).finally(refresh);
    return "Cancelled.";
  };
  const editor = modifyForm(client, name, outcome, refresh);
  const question = `Remove job ${name.job} for good?`;
  const actions = el(
    "div",
    { class: "stack" },
    actionButton("Cancel job", outcome, cancel, question),
  );
  editor.hidden = actions.hidden = true;

  const read = async () => {
    const [peeked, result] = await Promise.all([
      client.peek(name).catch(unlessNotFound),
      client.result(name).catch(unlessNotFound),
    ]);
    const job = peeked?.jobs[0];
    update(body, job ? details(job, result?.progress) : ending(result));
    actions.hidden = !job || job.bucket !== undefined;
    editor.hidden = actions.hidden || !(job?.state === "ready" || job?.state === "delayed");
  };
  const parts = [problems.element, body, editor, actions, outcome.element];
  const open = AbortSignal.any([signal, openDialog(`Job ${name.job}`, ...parts)]);
  const reread = poll(open, read, (error) => problems.report(error));
}

/** @param {{ code?: string }} error */
function unlessNotFound(error) {
  if (error.code !== "not_found") throw error;
  return undefined;
}

/**
 * @param {StoredJob} job
 * @param {number | string} [progress]
 */
function details(job, progress) {
  return inspection(job, [
    ["State", job.state],
    ["Bucket", job.bucket?.toString()],
    ["Priority", count(job.priority)],
    ["Attempts", count(job.attempt)],
    ["Key", job.key],
    ["Due", job.at === undefined ? undefined : moment(job.at)],
    ["Worker", job.worker],
    ["Progress", progress?.toString()],
    ["Reason", job.reason],
  ]);
}

/** @param {Awaited<ReturnType<Client["result"]>>} [result] */
function ending(result) {
  if (result?.data === undefined) {
    return empty("This job is not in the queue, and has left no result.");
  }
  return inspection({ ...result, data: result.data }, [["State", "done, with this result"]]);
}

/**
 * @param {Client} client
 * @param {JobName} name
 * @param {Outcome} outcome
 * @param {() => void} changed
 */
function modifyForm(client, name, outcome, changed) {
  const data = el("textarea", { rows: 2, spellcheck: "false", placeholder: "Unchanged" });
  const priority = new NumberField("New priority");
  const delay = new NumberField("New delay in seconds", { min: 0, scale: 1000 });
  const modify = async () => {
    const changes = { priority: priority.value, delay: delay.value, data: data.value || undefined };
    await client.modify({ ...name, ...changes }).finally(changed);
    return "Modified.";
  };
  const numbers = [priority.element, delay.element, el("button", {}, "Modify")];
  return outcome.form(modify, field("New data", data), el("div", { class: "row" }, ...numbers));
}
