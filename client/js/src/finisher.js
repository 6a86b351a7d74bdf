// Reports how a worker's jobs have ended. Those that end in the same turn and have no result share
// one request, which costs client and node far less than a request each.

import { BlasterError, isClosed } from "./errors.js";
import { resultOf, sendable } from "./payload.js";

const MAX_RECEIPTS = 1000;
const TOO_LATE = ["stale_lease", "closed"];

export class Finisher {
  /** @type {{ receipts: string[], answered: Promise<void> } | undefined} */
  #open;
  #session;

  /** @param {import("./session.js").Session} session */
  constructor(session) {
    this.#session = session;
  }

  /**
   * @param {string} receipt
   * @param {unknown} value What the handler returned.
   */
  done(receipt, value) {
    return value === undefined ? this.#doneTogether(receipt) : this.#doneWith(receipt, value);
  }

  /** @param {import("./protocol.js").Fail} request */
  fail(request) {
    return this.#report("fail", request);
  }

  /**
   * A result that cannot be kept is no reason to run the job again.
   * @param {string} receipt
   * @param {unknown} value
   */
  async #doneWith(receipt, value) {
    const { messageBytes } = this.#session.hello.limits;
    try {
      const result = sendable(resultOf(value, messageBytes), messageBytes);
      await this.#report("done", { receipt, ...result });
    } catch (error) {
      const isTooLate = error instanceof BlasterError && TOO_LATE.includes(error.code);
      if (!isTooLate) await this.#report("done", { receipt });
      throw error;
    }
  }

  /**
   * A node takes all of a request's receipts or none, so after a refusal each goes by itself.
   * @param {string} receipt
   */
  #doneTogether(receipt) {
    if (!this.#open || this.#open.receipts.length === MAX_RECEIPTS) this.#open = this.#begin();
    const { receipts, answered } = this.#open;
    receipts.push(receipt);
    return answered.catch((error) => {
      if (receipts.length === 1 || isClosed(error)) throw error;
      return this.#report("done", { receipt });
    });
  }

  #begin() {
    /** @type {string[]} */
    const receipts = [];
    const answered = new Promise((resolve) => this.#session.defer(() => resolve(undefined))).then(
      () => {
        if (this.#open?.receipts === receipts) this.#open = undefined;
        this.#session.gather(); // The `pull` for the free slots follows, and can share the sync.
        return this.#report(
          "done",
          receipts.length === 1 ? { receipt: receipts[0] } : { receipts },
        );
      },
    );
    return { receipts, answered };
  }

  /**
   * @param {"done" | "fail"} op
   * @param {object} fields
   * @returns {Promise<void>}
   */
  #report(op, fields) {
    const orderingKey = this.#session.uniqueName();
    return this.#session.call(op, fields, { orderingKey, once: op === "fail", isUpkeep: true });
  }
}
