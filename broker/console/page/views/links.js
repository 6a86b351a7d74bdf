// What the views of the cluster and of the fleet both say about links.

import { countColumn, textColumn } from "../parts/directory.js";
import { el } from "../parts/dom.js";
import { byName, bytes, moment } from "../parts/format.js";
import { badge, empty, problem } from "../parts/widgets.js";

/**
 * @import { LinkStatus } from "../../../../client/js/src/api.js"
 * @import { Monitor } from "../monitor.js"
 * @import { Column } from "../parts/table.js"
 */

/** @param {number} amount */
export const perSecond = (amount) => `${bytes(amount)}/s`;

/**
 * Where there is room for only some links, these are the ones to show.
 * @param {LinkStatus[]} links
 */
export const downFirst = (links) =>
  [...links].sort((a, b) => byName(a.state, b.state) || byName(a.node, b.node));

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
  /** @param {LinkStatus} link */
  const flow = (link) => (link.state === "up" ? traffic.get(link.node) : undefined);
  return [
    textColumn("Node", (link) => link.node),
    ["State", state, "badges", (link) => link.state],
    countColumn("In", (link) => flow(link)?.in, perSecond),
    countColumn("Out", (link) => flow(link)?.out, perSecond),
  ];
}

export const noLinks = () =>
  empty("This node stands alone. Name other nodes in its properties file:", "cluster.node[ID]=…");

export const notForVisitors = () => empty("Visitors are not shown the cluster. Log in to see it.");
