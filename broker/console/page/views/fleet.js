// Every node that this one links with or remembers, and what waits at either end.

import { countColumn, Directory, textColumn } from "../parts/directory.js";
import { el, update } from "../parts/dom.js";
import { bytes, count, domainName, duration, plural } from "../parts/format.js";
import { removeColumn } from "../parts/listing.js";
import { Outcome } from "../parts/outcome.js";
import { href } from "../parts/place.js";
import { empty, problem, tile } from "../parts/widgets.js";
import { linkColumns, noLinks, notForVisitors, perSecond } from "./links.js";

/**
 * @import { LinkStatus, OutboxStatus, Status } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Monitor } from "../monitor.js"
 * @import { Removal } from "../parts/listing.js"
 * @import { Column } from "../parts/table.js"
 */

const LEGEND =
  "In and Out are the present traffic. The line's rates are as last measured under load. " +
  "Waiting there, Size and Oldest are a node's backlog when it last reported: " +
  "at one that is down, more may be waiting by now.";

/** @param {Context} context */
export function fleetView(context) {
  const { monitor, signal } = context;
  if (monitor.isVisitor) return [notForVisitors()];
  const tiles = el("div", { class: "tiles" });
  const [sites, outboxes] = [siteDirectory(monitor), outboxDirectory(context)];
  const legend = el("p", { class: "legend muted" }, LEGEND);
  sites.element.append(legend);
  monitor.follow(signal, (status) => {
    update(tiles, ...totals(status));
    legend.hidden = status.links.length === 0;
    void sites.show(status.links);
    void outboxes.show(status.outboxes);
  });
  return [tiles, sites.element, outboxes.element];
}

/** @param {Status} status */
function totals({ links, outboxes, counters }) {
  /** @type {(numbers: (number | undefined)[]) => number} */
  const sum = (numbers) => numbers.reduce((/** @type {number} */ all, one = 0) => all + one, 0);
  const up = links.filter(({ state }) => state === "up").length;
  const [there, here] = [links.map((it) => it.backlog), outboxes.map((it) => it.queued)];
  const { expired = 0, replaced = 0, undelivered = 0 } = counters ?? {};
  const refused = href("queues", { domain: "", queue: "__sys__undelivered", state: "dead" });
  return [
    tile("Up", count(up), `of ${plural(links.length, "node")}`),
    tile("Down", count(links.length - up)),
    tile("Waiting there", count(sum(there)), bytes(sum(links.map((it) => it.backlogBytes)))),
    tile("Waiting here", count(sum(here)), bytes(sum(outboxes.map((it) => it.bytes)))),
    tile("Expired here", count(expired), `${count(replaced)} replaced`),
    undelivered > 0 &&
      tile("Refused by a master", count(undelivered), el("a", { href: refused }, "See why")),
  ];
}

/**
 * @param {Monitor} monitor
 * @returns {Directory<LinkStatus>}
 */
function siteDirectory(monitor) {
  /** @type {Column<LinkStatus>[]} */
  const columns = [
    ...linkColumns(monitor),
    countColumn("Line rate in", (link) => link.rateIn, perSecond),
    countColumn("Line rate out", (link) => link.rate, perSecond),
    countColumn("Waiting there", (link) => link.backlog),
    countColumn("Size", (link) => (link.backlog ? link.backlogBytes : undefined), bytes),
    countColumn("Oldest", (link) => (link.backlog ? link.backlogOldest : undefined), duration),
  ];
  const layout = { title: "Nodes", columns, sortBy: "State", placeholder: noLinks() };
  return new Directory(layout, (link) => link.node);
}

/**
 * @param {Context} context
 * @returns {Directory<OutboxStatus>}
 */
function outboxDirectory({ client, monitor }) {
  const outcome = new Outcome();
  /** @type {Removal<OutboxStatus>} */
  const discard = {
    label: "Discard",
    question: ({ domain }) => `Discard for good all writes that wait for ${domainName(domain)}?`,
    remove: ({ domain }) => client.delete({ domain, queue: "__sys__outbox", force: true }),
    done: ({ domain }) => `Discarded the writes for ${domainName(domain)}.`,
  };
  /** @type {Column<OutboxStatus>[]} */
  const columns = [
    ["Domain", (row) => [domainName(row.domain), problem(row)], "name", (row) => row.domain],
    textColumn("Via", (row) => row.via),
    countColumn("Messages", (row) => row.queued),
    countColumn("Size", (row) => row.bytes, bytes),
    countColumn("Oldest", (row) => (row.queued ? row.oldest : undefined), duration),
    countColumn("Expired", (row) => row.expired),
    countColumn("Replaced", (row) => row.replaced),
    removeColumn(discard, outcome, monitor.refresh),
  ];
  const placeholder = empty("No write waits here for its master.");
  const layout = { title: "Waiting here", columns, placeholder };
  return new Directory(layout, (row) => [row.domain, row.via], outcome.element);
}
