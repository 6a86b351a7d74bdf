// All that `list` has of one kind, across domains. A master that is out of reach or slow neither
// holds up the other domains' rows nor makes its own vanish.

import { Alarm } from "../../../../client/js/src/time.js";
import { count, domainName } from "./format.js";
import { isRefusal } from "./poll.js";

/** @import { Client, Items } from "../../../../client/js/src/api.js" */

/**
 * @template {keyof Items} Kind
 * @typedef {Items[Kind] & { domain: string, caveat?: "partial" | "out of date" }} Row
 */

/**
 * @template {keyof Items} Kind
 * @typedef {object} Reading The last that was heard of one domain.
 * @property {Items[Kind][]} items
 * @property {string} [omission] What those lack.
 * @property {Error} [error] Why they could not be read again.
 * @property {Promise<unknown>} [pending]
 */

const PAGE = 2000;
const MAX_ROWS = 20_000;
const MAX_DOMAINS = 1000;
const PATIENCE_MS = 2000;

/** @template {keyof Items} Kind */
export class Catalog {
  /** @type {Map<string, Reading<Kind>>} */
  #readings = new Map();
  #client;
  #kind;

  /**
   * @param {Client} client
   * @param {Kind} kind
   */
  constructor(client, kind) {
    this.#client = client;
    this.#kind = kind;
  }

  /**
   * Of several domains, those that the user may not read are passed over. A lone one's error is
   * thrown.
   * @param {string[]} domains
   */
  async read(domains) {
    const budget = { rows: MAX_ROWS };
    const readings = new Map(
      domains.slice(0, MAX_DOMAINS).map((domain) => [domain, this.#start(domain, budget)]),
    );
    this.#readings = readings;
    const alarm = new Alarm();
    void Promise.all([...readings.values()].map((it) => it.pending)).then(() => alarm.ring());
    await alarm.sleep(domains.length === 1 ? Infinity : PATIENCE_MS);

    const lone = domains.length === 1 && readings.get(domains[0]);
    if (lone && lone.error) {
      this.#readings.clear();
      throw lone.error;
    }
    const allowed = [...readings].filter(([, { error }]) => !isRefusal(error));
    const problems = allowed.flatMap(([domain, reading]) => problemOf(domain, reading) ?? []);
    if (domains.length > MAX_DOMAINS)
      problems.push("There are more domains. Choose one to see it.");
    return { rows: allowed.flatMap(([domain, reading]) => rowsOf(domain, reading)), problems };
  }

  /**
   * @param {string} domain
   * @param {{ rows: number }} budget
   */
  #start(domain, budget) {
    const reading = this.#readings.get(domain) ?? { items: [] };
    if (isRefusal(reading.error)) return reading;
    reading.pending ??= this.#list(domain, budget)
      .catch((error) => ({ error }))
      .then((news) => Object.assign(reading, { error: undefined, pending: undefined }, news));
    return reading;
  }

  /**
   * @param {string} domain
   * @param {{ rows: number }} budget
   */
  async #list(domain, budget) {
    /** @type {Items[Kind][]} */
    const items = [];
    /** @type {string | undefined} */
    let page, omission;
    do {
      const reply = await this.#client.list({ domain, kind: this.#kind, limit: PAGE, page });
      items.push(...reply.items);
      budget.rows -= reply.items.length;
      omission ??= missingPartition(reply);
      page = reply.next;
    } while (page && budget.rows > 0);
    if (page) omission ??= `These are only the first ${count(items.length)}.`;
    return { items, omission };
  }
}

/** @type {<Kind extends keyof Items>(domain: string, reading: Reading<Kind>) => Row<Kind>[]} */
function rowsOf(domain, { items, omission, error, pending }) {
  const caveat = error || pending ? "out of date" : omission ? "partial" : undefined;
  return items.map((item) => ({ ...item, domain, caveat }));
}

/** @type {(domain: string, reading: Reading<keyof Items>) => string | undefined} */
function problemOf(domain, { omission, error, pending }) {
  const problem = error?.message ?? (pending ? "Its master has not answered yet." : omission);
  return problem && `${domainName(domain)}: ${problem}`;
}

/**
 * Why a reply covers only part of its domain, if it does.
 * @param {{ partitions?: { partition: number, unavailable?: string }[] }} reply
 */
export function missingPartition({ partitions }) {
  const lost = partitions?.find((it) => it.unavailable);
  return lost && `Partition ${lost.partition} is not counted: ${lost.unavailable}`;
}
