// A queue's settings, and the form that changes them.

import { openForm } from "../parts/dialog.js";
import { el, update } from "../parts/dom.js";
import { fieldRow, NumberField, SecondsField } from "../parts/fields.js";
import { count, duration, plural, queueName } from "../parts/format.js";
import { Outcome } from "../parts/outcome.js";
import { watch } from "../parts/poll.js";
import { button, card } from "../parts/widgets.js";

/**
 * @import { Client, QueueSettings } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Place } from "./depths.js"
 */

/**
 * @param {Context} context
 * @param {Place} place
 */
export function settingsCard({ client, signal }, place) {
  const terms = el("dl", { class: "settings" });
  const change = el("span");
  const { element: caveat, refresh } = watch(signal, async () => {
    const settings = await client.configure(place);
    const rows = Object.entries(described(settings));
    update(
      terms,
      ...rows.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))),
    );
    update(
      change,
      button("Change…", () => openSettings(client, place, settings, refresh)),
    );
  });
  return card("Settings", [change], caveat, terms);
}

/** @param {QueueSettings} settings */
function described({
  rate,
  per,
  concurrency,
  maxAttempts,
  backoff,
  timeLimit,
  aging,
  keepResults,
}) {
  return {
    Rate: rate ? `${plural(rate, "job")} in any ${duration(per)}` : "no limit",
    "At a time": concurrency ? plural(concurrency, "job") : "no limit",
    Attempts: count(maxAttempts),
    Backoff: backoff ? `${duration(backoff)}, doubling` : "none",
    "Time limit": timeLimit ? duration(timeLimit) : "none",
    Aging: aging ? `1 priority point each ${duration(aging)}` : "none",
    "Results kept": duration(keepResults),
  };
}

/**
 * @param {Client} client
 * @param {Place} place
 * @param {QueueSettings} settings
 * @param {() => void} changed
 */
function openSettings(client, place, settings, changed) {
  const fields = {
    rate: new NumberField("Rate: jobs in a period", { min: 0, value: settings.rate }),
    per: new SecondsField("That period", settings.per),
    concurrency: new NumberField("Jobs at a time", { min: 0, value: settings.concurrency }),
    maxAttempts: new NumberField("Most attempts", { min: 1, value: settings.maxAttempts }),
    backoff: new SecondsField("Backoff", settings.backoff),
    timeLimit: new SecondsField("Time limit", settings.timeLimit),
    aging: new SecondsField("Aging", settings.aging),
    keepResults: new SecondsField("Results kept", settings.keepResults),
  };
  const values = () => Object.entries(fields).map(([name, { value }]) => [name, value]);
  let saved = Object.fromEntries(values());
  const outcome = new Outcome();
  // Only what was edited is sent, so that another's change in the meantime is not undone.
  const save = async () => {
    const typed = values();
    const edits = typed.filter(([name, value]) => value !== saved[`${name}`]);
    if (edits.some(([, value]) => value === undefined)) throw new Error("Give each a number.");
    await client.configure({ ...place, ...Object.fromEntries(edits) }).finally(changed);
    saved = Object.fromEntries(typed);
    return "Saved.";
  };
  const form = outcome.form(
    save,
    fieldRow(fields.rate, fields.per, fields.concurrency),
    fieldRow(fields.maxAttempts, fields.backoff, fields.timeLimit),
    fieldRow(fields.aging, fields.keepResults),
    el("p", { class: "muted" }, "They hold for all workers together. 0 turns a limit off."),
    el("button", { class: "primary" }, "Save"),
  );
  openForm(`Settings of ${queueName(place)}`, form, outcome.element);
}
