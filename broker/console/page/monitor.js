// The node's `status`, polled for as long as the page is open, and the rates that follow from it.

import { Series } from "./parts/chart.js";
import { poll } from "./parts/poll.js";

/** @import { Client, Status } from "../../../client/js/src/api.js" */

const RATES = /** @type {const} */ (["published", "received", "delivered", "enqueued"]);
const SILENCE_MS = 2500;

export class Monitor extends EventTarget {
  /** @type {Status | undefined} */
  status;
  /** @type {unknown} */
  error;
  /** A reading is overdue. */
  isSilent = false;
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
   * Dispatches "change" after each reading, and "silence" when `isSilent` changes.
   * @param {Client} client
   * @param {AbortSignal} signal
   */
  constructor(client, signal) {
    super();
    this.ready = new Promise((resolve) => this.addEventListener("change", resolve, { once: true }));
    poll(
      signal,
      async () => {
        const overdue = setTimeout(() => this.#setSilent(true), SILENCE_MS);
        this.#take(await client.status().finally(() => clearTimeout(overdue)));
        this.#setSilent(false);
      },
      (error) => {
        this.error = error;
        this.dispatchEvent(new Event("change"));
      },
    );
  }

  /** The domains that this node has heard of by name, the default one first. */
  get domains() {
    const { routes = [], domains = [] } = this.status ?? {};
    const names = [...routes, ...domains].map(({ domain }) => domain);
    return [...new Set(["", ...names])].filter((name) => !name.includes("*")).sort();
  }

  /** @param {boolean} isSilent */
  #setSilent(isSilent) {
    if (isSilent === this.isSilent) return;
    this.isSilent = isSilent;
    this.dispatchEvent(new Event("silence"));
  }

  /** @param {Status} status */
  #take(status) {
    const now = performance.now();
    const before = this.status;
    const seconds = (now - this.#readAt) / 1000;
    /** @type {(total: number, earlier: number) => number} */
    const rate = (total, earlier) => Math.max(total - earlier, 0) / seconds; // 0 after a restart.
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
