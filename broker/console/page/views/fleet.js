// Every node that this one links with or remembers, and what waits at either end.

import { countColumn, Directory, textColumn } from "../parts/directory.js";
import { el, update } from "../parts/dom.js";
import { bytes, count, domainName, duration, moment, plural } from "../parts/format.js";
import { badge, empty, problem, tile } from "../parts/widgets.js";

/**
 * @import { LinkStatus, OutboxStatus, Status } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Monitor } from "../monitor.js"
 * @import { Column } from "../parts/table.js"
 */

/** @param {number} amount */
const perSecond = (amount) => `${bytes(amount)}/s`;

/** @param {Context} context */
export function fleetView({ monitor, signal }) {
  const tiles = el("div", { class: "tiles" });
  const [sites, outboxes] = [siteDirectory(monitor), outboxDirectory()];
  const show = () => {
    const { status, error } = monitor;
    sites.outcome.report(error);
    if (!status) return;
    update(tiles, ...totals(status));
    void sites.show(status.links);
    void outboxes.show(status.outboxes ?? []);
  };
  monitor.addEventListener("change", show, { signal });
  show();
  return [tiles, sites.element, outboxes.element];
}

/** @param {Status} status */
function totals({ links, outboxes = [], counters }) {
  /** @type {(numbers: (number | undefined)[]) => number} */
  const sum = (numbers) => numbers.reduce((/** @type {number} */ all, one = 0) => all + one, 0);
  const up = links.filter(({ state }) => state === "up").length;
  const [there, here] = [links.map((it) => it.backlog), outboxes.map((it) => it.queued)];
  return [
    tile("Up", count(up), `of ${plural(links.length, "node")}`),
    tile("Down", count(links.length - up)),
    tile("Waiting there", count(sum(there)), bytes(sum(links.map((it) => it.backlogBytes)))),
    tile("Waiting here", count(sum(here)), bytes(sum(outboxes.map((it) => it.bytes)))),
    counters &&
      tile("Expired here", count(counters.expired), `${count(counters.replaced)} replaced`),
  ];
}

/**
 * @param {Monitor} monitor
 * @returns {Column<LinkStatus>[]}
 */
export function linkColumns({ traffic }) {
  /** @param {LinkStatus} link */
  const state = (link) => [
    badge(link.state, link.state === "up" ? "good" : "bad"),
    link.since !== undefined && el("span", { class: "muted" }, ` since ${moment(link.since)}`),
    problem(link),
  ];
  return [
    textColumn("Node", (link) => link.node),
    ["State", state, "badges", (link) => `${link.state} ${link.since}`],
    countColumn("In", (link) => traffic.get(link.node)?.in, perSecond),
    countColumn("Out", (link) => traffic.get(link.node)?.out, perSecond),
  ];
}

export const noLinks = () =>
  empty("This node stands alone. Name other nodes in its properties file:", "cluster.node[ID]=…");

/**
 * @param {Monitor} monitor
 * @returns {Directory<LinkStatus>}
 */
function siteDirectory(monitor) {
  /** @type {Column<LinkStatus>[]} */
  const columns = [
    ...linkColumns(monitor),
    countColumn("Line in", (link) => link.rateIn, perSecond),
    countColumn("Line out", (link) => link.rate, perSecond),
    countColumn("Waiting there", (link) => link.backlog),
    countColumn("Size", (link) => link.backlogBytes, bytes),
    countColumn("Oldest", (link) => (link.backlog ? link.backlogOldest : undefined), duration),
  ];
  return new Directory({ title: "Nodes", columns, placeholder: noLinks() }, (link) => link.node);
}

/** @returns {Directory<OutboxStatus>} */
function outboxDirectory() {
  /** @type {Column<OutboxStatus>[]} */
  const columns = [
    ["Domain", (row) => [domainName(row.domain), problem(row)], "", (row) => row.domain],
    textColumn("Via", (row) => row.via),
    countColumn("Messages", (row) => row.queued),
    countColumn("Size", (row) => row.bytes, bytes),
    countColumn("Oldest", (row) => (row.queued ? row.oldest : undefined), duration),
    countColumn("Expired", (row) => row.expired),
    countColumn("Replaced", (row) => row.replaced),
  ];
  const placeholder = empty("No write waits here for its master.");
  return new Directory({ title: "Waiting here", columns, placeholder }, (row) => [
    row.domain,
    row.via,
  ]);
}
