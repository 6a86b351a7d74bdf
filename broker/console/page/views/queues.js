// All queues, each with its depth for as long as the page has watched it, and the schedules.

import { sparkline } from "../parts/chart.js";
import { countColumn, textColumn } from "../parts/directory.js";
import { el } from "../parts/dom.js";
import { count, duration, moment } from "../parts/format.js";
import { domainColumn, listing, unlistedDomains } from "../parts/listing.js";
import { go, href } from "../parts/place.js";
import { badge, button, DomainPicker, empty, field, form, textInput } from "../parts/widgets.js";
import { depthsOf, recordDepths } from "./depths.js";
import { openSchedule } from "./job-forms.js";
import { queueView } from "./queue.js";

/**
 * @import { Context } from "../main.js"
 * @import { Row } from "../parts/catalog.js"
 */

/** @param {Context} context */
export function queuesView(context) {
  const { domain, queue } = context.params;
  if (queue) return queueView(context, { domain: domain ?? "", queue });

  const name = textInput({});
  const picker = new DomainPicker(context.monitor.domains, domain, () => {
    if (!name.value.trim()) open();
  });
  const open = () => go("queues", { domain: picker.value, queue: name.value.trim() || undefined });
  return [
    form("row", open, ...picker.elements, field("Queue name", name), el("button", {}, "Open")),
    unlistedDomains(context),
    queuesCard(context),
    schedulesCard(context),
  ];
}

/** @param {Row<"queues">} row */
const placeOf = ({ domain, name }) => ({ domain, queue: name });

/** @param {Context} context */
function queuesCard(context) {
  /** @param {Row<"queues">} row */
  const name = (row) => [
    el("a", { href: href("queues", placeOf(row)) }, row.name),
    row.paused && badge("paused", "warn"),
  ];
  /** @param {Row<"queues">} row */
  const dead = (row) => {
    const target = href("queues", { ...placeOf(row), state: "dead" });
    return row.dead ? el("a", { href: target }, badge(count(row.dead), "bad")) : "0";
  };
  return listing(context, "queues", {
    title: "Queues",
    columns: [
      ["Queue", name, "name", (row) => row.name],
      domainColumn(),
      ["Depth", (row) => sparkline(depthsOf(placeOf(row)).ready), "trend"],
      countColumn("Ready", (row) => row.ready),
      countColumn("Delayed", (row) => row.delayed),
      countColumn("Leased", (row) => row.leased),
      ["Dead", dead, "number", (row) => row.dead],
      countColumn("Workers", (row) => row.workers),
      countColumn("Longest wait", (row) => (row.ready ? row.oldest : undefined), duration),
    ],
    placeholder: empty(
      "No queue yet. One exists from its first job:",
      "blaster enqueue videos clip-1.mp4",
    ),
    showing: (rows) => {
      for (const row of rows) recordDepths(placeOf(row), row.caveat ? undefined : row);
    },
  }).element;
}

/** @param {Context} context */
function schedulesCard(context) {
  /** @param {Row<"schedules">} row */
  const when = ({ cron, timezone, every = 0 }) =>
    cron ? `${cron} ${timezone ?? "UTC"}` : `every ${duration(every)}`;
  /** @param {Row<"schedules">} row */
  const link = ({ domain, queue }) => el("a", { href: href("queues", { domain, queue }) }, queue);
  /** @type {{ element: HTMLElement, refresh: () => void }} */
  const list = listing(context, "schedules", {
    title: "Schedules",
    columns: [
      textColumn("Schedule", (row) => row.name),
      domainColumn(),
      ["Queue", link, "name", (row) => row.queue],
      textColumn("When", when),
      countColumn("Next", (row) => row.next, moment),
    ],
    tools: [button("New schedule…", () => openSchedule(context, list.refresh))],
    removal: {
      label: "End",
      question: ({ name }) => `End the schedule ${name}?`,
      remove: ({ domain, name }) => context.client.unschedule({ domain, name }),
      done: ({ name }) => `Ended the schedule ${name}.`,
    },
    placeholder: empty("No schedule yet. One enqueues a job at each tick of a cron line."),
  });
  return list.element;
}
