// Keeps a directory current with all that `list` has of one kind.

import { Directory, textColumn } from "./directory.js";
import { el } from "./dom.js";
import { count, domainName } from "./format.js";
import { go } from "./place.js";
import { poll } from "./poll.js";
import { DomainPicker, form, Outcome } from "./widgets.js";

/**
 * @import { Client, Items } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Layout } from "./directory.js"
 * @import { Column } from "./table.js"
 */

/**
 * @template {keyof Items} Kind
 * @typedef {Items[Kind] & { domain: string, isPartial: boolean }} Row
 */

const PAGE = 2000;
const MAX_ROWS = 20_000;
const MAX_DOMAINS = 500;
const OF_THE_NODE = ["connections", "sessions"];

/**
 * Reads the chosen domain, or else all that the node knows by name.
 * @template {keyof Items} Kind
 * @param {Context} context
 * @param {Kind} kind
 * @param {Layout<Row<Kind>>} layout
 */
export function listing({ client, monitor, params, signal }, kind, layout) {
  const directory = new Directory(layout, (row) => [
    row.domain,
    row.name,
    "user" in row && row.user,
    "topic" in row && [row.topic, row.xpath],
  ]);
  const read = async () => {
    const chosen = OF_THE_NODE.includes(kind) ? "" : params.domain;
    const domains = chosen === undefined ? monitor.domains : [chosen];
    const { rows, problems } = await listAll(client, kind, domains);
    await directory.show(rows);
    directory.outcome.report(problems[0]);
  };
  const refresh = poll(signal, read, (error) => error && directory.outcome.report(error));
  const outcome = new Outcome(); // Of what the user does to a row.
  directory.element.append(outcome.element);
  return { element: directory.element, refresh, outcome };
}

/**
 * Of several domains, those that the user may not read are passed over.
 * @template {keyof Items} Kind
 * @param {Client} client
 * @param {Kind} kind
 * @param {string[]} domains
 */
export async function listAll(client, kind, domains) {
  /** @type {Row<Kind>[]} */
  const rows = [];
  /** @type {string[]} */
  const problems = [];
  /** @param {string} domain */
  const readDomain = async (domain) => {
    /** @type {string | undefined} */
    let page;
    do {
      const { items, next, partitions } = await client.list({ domain, kind, limit: PAGE, page });
      const lost = missingPartition({ partitions });
      if (lost) problems.push(`${domainName(domain)}: ${lost}`);
      rows.push(...items.map((item) => ({ ...item, domain, isPartial: Boolean(lost) })));
      page = next;
    } while (page && rows.length < MAX_ROWS);
    if (page) problems.push(`These are only the first ${count(rows.length)}.`);
  };
  const reads = domains.slice(0, MAX_DOMAINS).map((domain) =>
    readDomain(domain).catch((error) => {
      if (domains.length === 1) throw error;
      if (error.code !== "forbidden") problems.push(`${domainName(domain)}: ${error.message}`);
    }),
  );
  await Promise.all(reads);
  if (domains.length > MAX_DOMAINS) problems.push("There are more domains. Choose one to see it.");
  return { rows, problems };
}

/**
 * Why a reply covers only part of its domain, if it does.
 * @param {{ partitions?: { partition: number, unavailable?: string }[] }} reply
 */
export function missingPartition({ partitions }) {
  const lost = partitions?.find((it) => it.unavailable);
  return lost && `Partition ${lost.partition} is not counted: ${lost.unavailable}`;
}

/**
 * @template {{ domain: string }} InDomain
 * @returns {Column<InDomain>}
 */
export const domainColumn = () => textColumn("Domain", (row) => domainName(row.domain), "muted");

/**
 * @param {Context} context
 * @param {string} view
 */
export function domainForm({ monitor, params }, view) {
  const picker = new DomainPicker(monitor.domains, params.domain, () => apply());
  const apply = () => go(view, { domain: picker.value });
  return form("row", apply, ...picker.elements, el("button", {}, "Show"));
}
