// What this node knows of the cluster: its own load, its links, who masters what, and its groups.

import { sparkline } from "../parts/chart.js";
import { el, update } from "../parts/dom.js";
import { bytes, count, domainName, duration, plural } from "../parts/format.js";
import { href } from "../parts/place.js";
import { Table } from "../parts/table.js";
import { badge, card, empty, Outcome, problem, tile } from "../parts/widgets.js";
import { linkColumns, noLinks } from "./fleet.js";
import { clusterMap } from "./map.js";

/**
 * @import { GroupStatus, LinkStatus, RouteStatus, Status } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Monitor } from "../monitor.js"
 */

const MAX_LINKS = 10;

/** @param {Context} context */
export function clusterView({ monitor, signal }) {
  const outcome = new Outcome();
  const tiles = el("div", { class: "tiles" });
  const map = el("div", { class: "map" });
  const [routes, links, groups] = [routeTable(), linkTable(monitor), groupTable()];
  const fleet = el("a", { href: "#fleet" });
  const groupCard = card("Replica groups", [], groups.element);

  const show = () => {
    const { status, error } = monitor;
    outcome.report(error);
    if (!status) return;
    const known = allRoutes(status);
    update(tiles, ...load(monitor, status));
    update(map, clusterMap({ ...status, routes: known }, monitor.traffic));
    routes.show(known);
    links.show(status.links.slice(0, MAX_LINKS));
    update(fleet, status.links.length > MAX_LINKS && `All ${count(status.links.length)}`);
    groups.show(status.groups);
    groupCard.hidden = status.groups.length === 0;
  };
  monitor.addEventListener("change", show, { signal });
  show();

  return [
    outcome.element,
    tiles,
    el(
      "div",
      { class: "wide" },
      card(`The cluster, as ${monitor.status?.node ?? "this node"} sees it`, [], map),
    ),
    el(
      "div",
      { class: "columns" },
      card("Domains", [], routes.element),
      card("Links", [fleet], links.element),
    ),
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
    rate("Published", rates.published),
    links.length > 0 && rate("From other nodes", rates.received),
    rate("Delivered", rates.delivered),
    rate("Enqueued", rates.enqueued),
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
    tile("Uptime", duration(counters.uptime), plural(counters.errors, "refused request")),
  ];
}

/** @returns {Table<RouteStatus>} */
function routeTable() {
  /** @param {RouteStatus} route */
  const name = ({ domain }) =>
    domain.includes("*")
      ? domain.replace(/^\*$/, "any other")
      : el("a", { href: href("topics", { domain }) }, domainName(domain));
  return new Table(
    [
      [
        "Domain",
        (route) => [
          name(route),
          route.dirtyRead && badge("dirty reads", "warn"),
          route.partition !== undefined && badge(`partition ${route.partition}`),
          problem(route),
        ],
      ],
      ["Master", (route) => route.master || el("span", { class: "muted" }, "not yet known")],
      ["Via", (route) => route.via || el("span", { class: "muted" }, "here")],
      ["Stratum", (route) => count(route.stratum), "number"],
    ],
    (route) => [route.domain, route.partition, route.master, route.via],
    empty("No domain is in use yet."),
  );
}

/**
 * @param {Monitor} monitor
 * @returns {Table<LinkStatus>}
 */
function linkTable(monitor) {
  return new Table(
    [...linkColumns(monitor), ["Backlog", (link) => count(link.queued), "number"]],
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
      ["Group", (group) => [group.group, problem(group)]],
      ["Leader", (group) => group.leader || badge("none", "bad"), "badges"],
      ["Members", members, "badges"],
      ["Term", (group) => count(group.term), "number"],
      ["Lag", (group) => count(group.lag), "number"],
    ],
    (group) => group.group,
    el("div"),
  );
}
