// The picture of the cluster. Writes flow from left to right: other neighbours, this node, the
// next hops of its routes, and the masters beyond those.

import { svg } from "../parts/dom.js";
import { clip, count, domainName } from "../parts/format.js";
import { perSecond } from "./links.js";

/**
 * @import { LinkStatus, Status } from "../../../../client/js/src/api.js"
 * @import { Monitor } from "../monitor.js"
 *
 * @typedef {{ x: number, y: number }} Point The middle of a node's box.
 */

const BOX = { width: 200, height: 76 };
const GAP = { x: 190, y: 22 };
const MAX_IN_COLUMN = 5;

/**
 * @param {Status} status
 * @param {Monitor["traffic"]} traffic
 */
export function clusterMap(status, traffic) {
  const all = columnsOf(status);
  const columns = all.map((names) => names.slice(0, MAX_IN_COLUMN));
  const omitted = all.flat().length - columns.flat().length;
  const width = columns.length * (BOX.width + GAP.x) - GAP.x;
  const height = Math.max(...columns.map(({ length }) => length)) * (BOX.height + GAP.y) - GAP.y;

  /** @type {Map<string, Point>} */
  const places = new Map();
  columns.forEach((names, column) => {
    names.forEach((name, row) => {
      const x = BOX.width / 2 + column * (BOX.width + GAP.x);
      places.set(name, {
        x,
        y: height / 2 + (row - (names.length - 1) / 2) * (BOX.height + GAP.y),
      });
    });
  });

  const here = /** @type {Point} */ (places.get(status.node));
  const links = status.links.map((link) => {
    const there = places.get(link.node);
    const isAlone = columns.some((names) => names.length === 1 && names[0] === link.node);
    return there && linkLine(link, here, there, isAlone, traffic.get(link.node));
  });
  const beyond = new Map(status.routes.map(({ master, via }) => [master, via]));
  const paths = [...beyond].map(([master, via]) => {
    const [from, to] = [places.get(via), places.get(master)];
    return from && to && to.x > from.x && svg("path", { class: "beyond", d: curve(from, to) });
  });
  const note = omitted > 0 && `and ${count(omitted)} more: see Fleet`;
  const fullHeight = height + (note ? 30 : 4);
  return svg(
    "svg",
    {
      role: "img",
      "aria-label": "Map of the cluster",
      width,
      viewBox: `-2 -2 ${width + 4} ${fullHeight}`,
    },
    ...paths,
    ...links,
    ...[...places].map(([name, place]) => box(name, place, status)),
    note && svg("text", { x: width / 2, y: height + 22, "text-anchor": "middle" }, note),
  );
}

/** @param {Status} status */
function columnsOf({ node, links, routes }) {
  const hops = new Set(routes.map(({ via }) => via));
  const neighbours = links.map((link) => link.node);
  const placed = new Set(["", node, ...neighbours]);
  return [
    neighbours.filter((name) => !hops.has(name)),
    [node],
    neighbours.filter((name) => hops.has(name)),
    [...new Set(routes.map(({ master }) => master))].filter((name) => !placed.has(name)),
  ].filter((names) => names.length > 0);
}

/**
 * @param {Point} left
 * @param {Point} right
 */
function curve(left, right) {
  const [x1, x2] = [left.x + BOX.width / 2, right.x - BOX.width / 2];
  const bend = (x1 + x2) / 2;
  return `M${x1},${left.y} C${bend},${left.y} ${bend},${right.y} ${x2},${right.y}`;
}

/**
 * @param {LinkStatus} link
 * @param {Point} here
 * @param {Point} there
 * @param {boolean} isAlone In its column. Otherwise its label keeps clear of where the lines meet.
 * @param {{ in: number, out: number }} [traffic]
 */
function linkLine(link, here, there, isAlone, traffic = { in: 0, out: 0 }) {
  const isUpstream = there.x > here.x;
  const [rightward, leftward] = isUpstream ? [traffic.out, traffic.in] : [traffic.in, traffic.out];
  const lines =
    link.state === "up" ? [`${perSecond(rightward)} →`, `← ${perSecond(leftward)}`] : ["down"];
  if (link.queued > 0) lines.push(`${count(link.queued)} waiting`);
  const x = (here.x + there.x) / 2 + (isAlone ? 0 : isUpstream ? 40 : -40);
  const height = lines.length * 15 + 8;
  const top = there.y - height / 2;
  return svg(
    "g",
    { class: `link ${link.state === "up" ? "" : "down"}` },
    svg("path", { d: isUpstream ? curve(here, there) : curve(there, here) }),
    svg("rect", { x: x - 47, y: top, width: 94, height, rx: 8 }),
    ...lines.map((line, i) =>
      svg("text", { x, y: top + 15.5 + i * 15, "text-anchor": "middle" }, line),
    ),
  );
}

/**
 * @param {string} name
 * @param {Point} place
 * @param {Status} status
 */
function box(name, { x, y }, { node, links, routes, groups }) {
  const mastered = routes.filter(({ master }) => master === name);
  // Most nodes have a default domain of their own, so it is named only where it is all they have.
  const named = mastered.filter(({ domain }) => domain !== "");
  const domains = [
    ...new Set((named.length > 0 ? named : mastered).map(({ domain }) => domainName(domain))),
  ];
  const link = links.find((it) => it.node === name);
  const tone = name === node || link?.state === "up" ? "good" : link ? "bad" : "";
  const roles = [
    name === node && "this node",
    ...groups
      .filter(({ members }) => members.includes(name))
      .map(({ group, leader }) => `${leader === name ? "leads" : "in"} group ${group}`),
    mastered.some(({ dirtyRead }) => dirtyRead) && "dirty reads",
  ].filter(Boolean);
  const mastery = domains.length > 0 ? `master of ${domains.slice(0, 20).join(", ")}` : "";
  const lines = [mastery, roles.join(" · ")].filter(Boolean);
  if (lines.length === 0) lines.push("neighbour");
  const top = (2 - lines.length) * 8;
  return svg(
    "g",
    {
      class: `box ${name === node ? "own" : ""}`,
      transform: `translate(${x - BOX.width / 2} ${y - BOX.height / 2})`,
    },
    svg("title", {}, [name, ...lines].join("\n")),
    svg("rect", { ...BOX, rx: 10 }),
    svg("circle", { class: tone, cx: 18, cy: top + 20, r: 4 }),
    svg("text", { class: "name", x: 30, y: top + 25 }, clip(name, 15)),
    ...lines.map((line, i) => svg("text", { x: 14, y: top + 45 + i * 17 }, clip(line, 25))),
  );
}
