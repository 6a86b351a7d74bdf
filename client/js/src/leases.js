// The leases that the application has taken with its own `pull` or `elect`. They stay with a lost
// connection only while its session lingers, so the next claims them for the time they have left.

/** @import { Session } from "./session.js" */

const LEAST_SWEPT = 1024;

export class Leases {
  /**
   * By receipt. No earlier than the master's.
   * @type {Map<string, number>}
   */
  #expiries = new Map();
  #sweepAt = LEAST_SWEPT;

  /** @param {Session} session */
  constructor(session) {
    session.holders.add(() => this.#expiries.size > 0);
    session.watch((state) => {
      if (state !== "connected") return;
      this.#forgetExpired();
      for (const receipt of this.#expiries.keys()) {
        const fields = () => ({ receipt, lease: Math.max(Math.ceil(this.#left(receipt)), 1) });
        session
          .restore("extend", fields, () => this.#left(receipt) > 0)
          .catch(() => this.#expiries.delete(receipt));
      }
    });
  }

  /**
   * @param {string} receipt
   * @param {number} [term] By default that of a leadership or a job, as the receipt says.
   */
  hold(receipt, term = receipt.startsWith("e") ? 10_000 : 30_000) {
    if (this.#expiries.size >= this.#sweepAt) this.#forgetExpired();
    this.#expiries.set(receipt, performance.now() + term);
  }

  /** @param {{ receipt: string, lease?: number }} request */
  extended({ receipt, lease }) {
    if (this.#expiries.has(receipt)) this.hold(receipt, lease);
  }

  /** @param {{ receipt?: string, receipts?: string[] }} request */
  ended({ receipt = "", receipts = [receipt] }) {
    for (const one of receipts) this.#expiries.delete(one);
  }

  /** @param {string} receipt */
  #left(receipt) {
    return (this.#expiries.get(receipt) ?? 0) - performance.now();
  }

  #forgetExpired() {
    for (const receipt of this.#expiries.keys()) {
      if (this.#left(receipt) <= 0) this.#expiries.delete(receipt);
    }
    this.#sweepAt = 2 * this.#expiries.size + LEAST_SWEPT;
  }
}
