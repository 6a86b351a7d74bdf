// The list of queues, each with its depth for as long as the page has watched it.

import { Series, sparkline } from "../parts/chart.js";
import { el } from "../parts/dom.js";
import { count, domainName, duration } from "../parts/format.js";
import { listing } from "../parts/listing.js";
import { go, href } from "../parts/place.js";
import { Table } from "../parts/table.js";
import { badge, card, domainPicker, empty, field, form, textInput } from "../parts/widgets.js";
import { queueView } from "./queue.js";

/**
 * @import { Counts, Items } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 *
 * @typedef {Record<"ready" | "delayed" | "leased" | "dead", Series>} Depths
 */

const MAX_WATCHED = 500;

/**
 * By domain and queue, the one seen longest ago first.
 * @type {Map<string, Depths>}
 */
const watched = new Map();

/**
 * Adds a reading to a queue's history, and returns that.
 * @param {string} domain
 * @param {string} queue
 * @param {Counts} counts
 */
function record(domain, queue, counts) {
  const key = JSON.stringify([domain, queue]);
  const depths = watched.get(key) ?? {
    ready: new Series(),
    delayed: new Series(),
    leased: new Series(),
    dead: new Series(),
  };
  for (const [state, series] of Object.entries(depths)) {
    series.add(counts[/** @type {keyof Depths} */ (state)]);
  }
  watched.delete(key);
  watched.set(key, depths);
  if (watched.size > MAX_WATCHED) watched.delete(watched.keys().next().value ?? "");
  return depths;
}

/** @param {Context} context */
export function queuesView(context) {
  const { domain, queue } = context.params;
  if (queue) {
    const place = { domain: domain ?? "", queue };
    return queueView(context, place, (counts) => record(place.domain, queue, counts));
  }

  const table = queueTable();
  const { pager, outcome } = listing(context, "queues", (rows) =>
    table.show(rows.map((row) => ({ ...row, depths: record(row.domain, row.name, row) }))),
  );
  const name = textInput({ required: true });
  return [
    form(
      "row",
      () => go("queues", { domain, queue: name.value.trim() }),
      domainPicker(context.monitor.domains, domain, (chosen) => go("queues", { domain: chosen })),
      field("Queue name", name),
      el("button", {}, "Open"),
    ),
    card("Queues", [pager], outcome, table.element),
  ];
}

/** @returns {Table<Items["queues"] & { domain: string, depths: Depths }>} */
function queueTable() {
  /** @type {(row: { domain: string, name: string }, state?: string) => string} */
  const link = ({ domain, name }, state) => href("queues", { domain, queue: name, state });
  return new Table(
    [
      ["Queue", (row) => el("a", { href: link(row) }, row.name)],
      ["Domain", (row) => domainName(row.domain), "muted"],
      ["Depth", (row) => sparkline(row.depths.ready), "trend"],
      ["Ready", (row) => count(row.ready), "number"],
      ["Delayed", (row) => count(row.delayed), "number"],
      ["Leased", (row) => count(row.leased), "number"],
      [
        "Dead",
        (row) =>
          row.dead ? el("a", { href: link(row, "dead") }, badge(count(row.dead), "bad")) : "0",
        "number",
      ],
      ["Workers", (row) => count(row.workers), "number"],
      ["Longest wait", (row) => (row.ready ? duration(row.oldest) : "–"), "number"],
    ],
    (row) => [row.domain, row.name],
    empty("No queue yet. One exists from its first job:", "blaster enqueue videos clip-1.mp4"),
  );
}
