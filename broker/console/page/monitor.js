// The node's `status`, polled for as long as the page is open, and the rates that follow from it.

import { Series } from "./parts/chart.js";
import { byName } from "./parts/format.js";
import { OVERDUE, poll } from "./parts/poll.js";

/** @import { Client, Status } from "../../../client/js/src/api.js" */

const RATES = /** @type {const} */ (["published", "received", "delivered", "enqueued"]);

export class Monitor extends EventTarget {
  /** @type {Status | undefined} */
  status;
  /**
   * Why `status` is out of date, while it is.
   * @type {string | undefined}
   */
  problem;
  rates = {
    published: new Series(),
    received: new Series(),
    delivered: new Series(),
    enqueued: new Series(),
  };
  /**
   * Bytes a second, by the link's node.
   * @type {Map<string, { in: number, out: number }>}
   */
  traffic = new Map();
  /**
   * The mean of the latest commits.
   * @type {number | undefined}
   */
  commitMicros;
  #readAt = 0;

  /**
   * Dispatches "change" after each reading, and when one fails or is overdue.
   * @param {Client} client
   * @param {AbortSignal} signal
   */
  constructor(client, signal) {
    super();
    this.ready = new Promise((resolve) => {
      this.addEventListener("change", () => this.status && resolve(undefined));
    });
    this.refresh = poll(
      signal,
      async () => this.#take(await client.status()),
      (error) => this.#note(error),
    );
  }

  /**
   * Calls `show` with the present status, and with each later one.
   * @param {AbortSignal} signal
   * @param {(status: Status) => void} show
   */
  follow(signal, show) {
    const changed = () => this.status && show(this.status);
    this.addEventListener("change", changed, { signal });
    changed();
  }

  /** The node has users, and this page has not logged in as one. It is told next to nothing. */
  get isVisitor() {
    return this.status !== undefined && !this.status.counters;
  }

  /** The domains that this node has heard of by name, the default one first. */
  get domains() {
    const { routes = [], domains = [] } = this.status ?? {};
    const names = [...routes.filter(({ domain }) => !domain.includes("*")), ...domains];
    return [...new Set(["", ...names.map(({ domain }) => domain)])].sort(byName);
  }

  /** @param {any} error */
  #note(error) {
    const isSilent = error === OVERDUE || error?.code === "timeout";
    this.problem = isSilent ? "is not answering" : error && `gives no status (${error.message})`;
    if (error) for (const name of RATES) this.rates[name].interrupt();
    this.dispatchEvent(new Event("change"));
  }

  /** @param {Partial<Status> & { node: string }} reply */
  #take(reply) {
    const status = { links: [], routes: [], outboxes: [], groups: [], domains: [], ...reply };
    const now = performance.now();
    // A restart has set the totals back, so no rate follows from them.
    const isRestarted = (status.counters?.uptime ?? 0) < (this.status?.counters?.uptime ?? 0);
    const before = isRestarted ? undefined : this.status;
    if (isRestarted) for (const name of RATES) this.rates[name].interrupt();
    const seconds = (now - this.#readAt) / 1000;
    /** @type {(total: number, earlier: number) => number} */
    const rate = (total, earlier) => Math.max(total - earlier, 0) / seconds;
    this.status = status;
    this.#readAt = now;

    const links = new Map(before?.links.map((link) => [link.node, link]));
    this.traffic.clear();
    for (const link of status.links) {
      const { bytesIn, bytesOut } = links.get(link.node) ?? link;
      const traffic = { in: rate(link.bytesIn, bytesIn), out: rate(link.bytesOut, bytesOut) };
      this.traffic.set(link.node, traffic);
    }

    const [totals, earlier] = [status.counters, before?.counters];
    if (!totals || !earlier) return;
    for (const name of RATES) this.rates[name].add(rate(totals[name], earlier[name]));
    const commits = totals.commits - earlier.commits;
    if (commits > 0) this.commitMicros = (totals.commitMicros - earlier.commitMicros) / commits;
  }
}
