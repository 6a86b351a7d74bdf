// The forms that make jobs: one now, or one at each tick of a schedule.

import { Catalog } from "../parts/catalog.js";
import { openForm } from "../parts/dialog.js";
import { el } from "../parts/dom.js";
import { fieldRow, NumberField, PayloadFields, SecondsField, TextField } from "../parts/fields.js";
import { domainName, moment, queueName, typedDomain } from "../parts/format.js";
import { Outcome } from "../parts/outcome.js";
import { button, QUEUED } from "../parts/widgets.js";
import { openJob } from "./job.js";

/**
 * @import { Context } from "../main.js"
 * @import { Place } from "./depths.js"
 */

/** What both forms say of a job. */
class JobFields {
  #payload = new PayloadFields();
  #key = new TextField("Key (its jobs run one at a time)");
  #unique = new TextField("Unique value (no second job has it)");
  #ttl = new SecondsField("Time to live");
  #maxAttempts = new NumberField("Most attempts", { min: 1 });
  priority = new NumberField("Priority");
  data = this.#payload.data;
  options = this.#payload.options(
    fieldRow(this.#key, this.#unique),
    fieldRow(this.#ttl, this.#maxAttempts),
  );

  get value() {
    return {
      ...this.#payload.value,
      priority: this.priority.value,
      key: this.#key.value,
      unique: this.#unique.value,
      ttl: this.#ttl.value,
      maxAttempts: this.#maxAttempts.value,
    };
  }
}

/**
 * @param {Context} context
 * @param {Place} place
 * @param {() => void} changed
 */
export function openEnqueue(context, place, changed) {
  const fields = new JobFields();
  const delay = new SecondsField("Delay");
  const due = new TextField("Or due at", { type: "datetime-local" });
  const outcome = new Outcome();
  const enqueue = async () => {
    const when = { delay: delay.value, at: due.value ? Date.parse(due.value) : undefined };
    const { job, state } = await context.client.enqueue({ ...place, ...fields.value, ...when });
    changed();
    if (state !== "committed") return QUEUED;
    const follow = button("Follow it", () => openJob(context, { ...place, job }, changed));
    const isMaybeOld = fields.value.unique !== undefined;
    return [isMaybeOld ? `Job ${job} has that unique value. ` : `Enqueued as job ${job}. `, follow];
  };
  const form = outcome.form(
    enqueue,
    fields.data,
    fieldRow(fields.priority, delay, due),
    fields.options,
    el("button", { class: "primary" }, "Enqueue"),
  );
  openForm(`New job for ${queueName(place)}`, form, outcome.element);
}

/**
 * @param {Context} context
 * @param {() => void} changed
 */
export function openSchedule({ client, params }, changed) {
  const name = new TextField("Name", { required: true });
  const domain = new TextField("In domain", { value: params.domain, placeholder: domainName("") });
  const queue = new TextField("To queue", { required: true });
  const cron = new TextField("Cron line", { placeholder: "30 2 * * *" });
  const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
  const zone = new TextField("Time zone", { value: timeZone });
  const every = new SecondsField("Or a period");
  const fields = new JobFields();
  const outcome = new Outcome();

  const timing = () => {
    if (cron.value && every.value === undefined) return { cron: cron.value, timezone: zone.value };
    if (!cron.value && every.value !== undefined) return { every: every.value };
    throw new Error("Give either a cron line or a period.");
  };
  const declare = async () => {
    const names = {
      name: name.value ?? "",
      domain: typedDomain(domain.value),
      queue: queue.value ?? "",
    };
    const schedule = { ...names, ...timing(), ...fields.value };
    const { rows } = await new Catalog(client, "schedules").read([names.domain]);
    const isTaken = rows.some((row) => row.name === names.name);
    if (isTaken && !confirm(`Replace the schedule ${names.name}?`)) return "Nothing has changed.";
    const { at } = await client.schedule(schedule).finally(changed);
    return `Scheduled. Its next job is due at ${moment(at)}.`;
  };
  const form = outcome.form(
    declare,
    fieldRow(name, domain, queue),
    fieldRow(cron, zone, every),
    fields.data,
    fieldRow(fields.priority),
    fields.options,
    el("button", { class: "primary" }, "Schedule"),
  );
  openForm("New schedule", form, outcome.element);
}
