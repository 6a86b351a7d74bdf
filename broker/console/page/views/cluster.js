// What this node knows of the cluster: its own load, its links, who masters what, and its groups.

import { sparkline } from "../parts/chart.js";
import { countColumn, Directory } from "../parts/directory.js";
import { el, update } from "../parts/dom.js";
import { bytes, count, domainName, duration, plural } from "../parts/format.js";
import { href } from "../parts/place.js";
import { Table } from "../parts/table.js";
import { badge, card, empty, problem, tile } from "../parts/widgets.js";
import { downFirst, linkColumns, noLinks, notForVisitors } from "./links.js";
import { clusterMap } from "./map.js";

/**
 * @import { GroupStatus, LinkStatus, RouteStatus, Status } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Monitor } from "../monitor.js"
 * @import { Column } from "../parts/table.js"
 */

const MAX_ROWS = 10;

/** @param {Context} context */
export function clusterView({ client, monitor, signal }) {
  if (monitor.isVisitor) return [notForVisitors()];
  const tiles = el("div", { class: "tiles" });
  const map = el("div", { class: "map" });
  const [routes, links, groups] = [routeDirectory(), linkTable(monitor), groupTable()];
  const fleet = el("a", { href: "#fleet" });
  const groupCard = card("Replica groups", [], groups.element);

  monitor.follow(signal, (status) => {
    const known = { ...status, routes: allRoutes(status), links: downFirst(status.links) };
    update(tiles, ...load(monitor, status));
    update(map, clusterMap(known, monitor.traffic));
    void routes.show(known.routes);
    links.show(known.links.slice(0, MAX_ROWS));
    update(fleet, known.links.length > MAX_ROWS && `All ${count(known.links.length)}`);
    groups.show(status.groups);
    groupCard.hidden = status.groups.length === 0;
  });

  return [
    tiles,
    el("div", { class: "wide" }, card(`The cluster, as ${client.hello.node} sees it`, [], map)),
    el("div", { class: "columns" }, routes.element, card("Links", [fleet], links.element)),
    groupCard,
  ];
}

/**
 * The routes, and one for each domain that this node has come to master under a wider rule.
 * @param {Status} status
 * @returns {RouteStatus[]}
 */
function allRoutes({ node, routes, domains }) {
  const named = new Set(routes.map(({ domain }) => domain));
  const own = domains
    .filter(({ domain }) => !named.has(domain))
    .map(({ domain }) => ({ domain, master: node, via: "", stratum: 0, dirtyRead: false }));
  return [...routes, ...own];
}

/**
 * @param {Monitor} monitor
 * @param {Status} status
 */
function load({ rates, commitMicros }, { counters, links }) {
  if (!counters) return [];
  /** @type {(label: string, series: Monitor["rates"]["published"]) => HTMLElement} */
  const rate = (label, series) =>
    tile(label, series.last === undefined ? "–" : `${count(series.last)}/s`, sparkline(series));
  const commit = commitMicros && `${duration(commitMicros / 1000)} a commit`;
  return [
    rate("Published here", rates.published),
    links.length > 0 && rate("From other nodes", rates.received),
    rate("Delivered", rates.delivered),
    rate("Enqueued here", rates.enqueued),
    tile(
      "Connections",
      count(counters.connections),
      plural(counters.subscriptions, "subscription"),
    ),
    tile(
      "Store",
      bytes(counters.storeBytes),
      counters.storeFull ? badge("full: writes are refused", "bad") : commit || undefined,
    ),
    tile("Uptime", duration(counters.uptime), plural(counters.errors, "refusal")),
  ];
}

/** @returns {Directory<RouteStatus>} */
function routeDirectory() {
  /** @param {RouteStatus} route */
  const name = ({ domain }) =>
    domain.includes("*")
      ? domain.replace(/^\*$/, "any other")
      : el("a", { href: href("topics", { domain }) }, domainName(domain));
  /** @param {RouteStatus} route */
  const domain = (route) => [
    name(route),
    route.dirtyRead && badge("dirty reads", "warn"),
    route.partition !== undefined && badge(`partition ${route.partition}`),
    problem(route),
  ];
  /** @type {(node: string, otherwise: string) => string | HTMLElement} */
  const or = (node, otherwise) => node || el("span", { class: "muted" }, otherwise);
  /** @type {Column<RouteStatus>[]} */
  const columns = [
    ["Domain", domain, "name", (route) => route.domain],
    ["Master", (route) => or(route.master, "not yet known"), "name", (route) => route.master],
    ["Via", (route) => or(route.via, "here"), "name", (route) => route.via],
    countColumn("Stratum", (route) => route.stratum),
  ];
  const placeholder = empty("No domain is in use yet.");
  return new Directory({ title: "Domains", columns, pageRows: MAX_ROWS, placeholder }, (route) => [
    route.domain,
    route.partition,
    route.master,
    route.via,
  ]);
}

/**
 * @param {Monitor} monitor
 * @returns {Table<LinkStatus>}
 */
function linkTable(monitor) {
  return new Table(
    [...linkColumns(monitor), ["Waiting here", (link) => count(link.queued), "number"]],
    (link) => link.node,
    noLinks(),
  );
}

/** @returns {Table<GroupStatus>} */
function groupTable() {
  /** @param {GroupStatus} group */
  const members = ({ members, inSync }) =>
    members.map((id) => (inSync.includes(id) ? badge(id, "good") : badge(`${id}: behind`, "warn")));
  return new Table(
    [
      ["Group", (group) => [group.group, problem(group)], "name"],
      ["Leader", (group) => group.leader || badge("none", "bad"), "badges"],
      ["Members", members, "badges"],
      ["Term", (group) => count(group.term), "number"],
      ["Lag", (group) => count(group.lag), "number"],
    ],
    (group) => group.group,
    el("div"),
  );
}
