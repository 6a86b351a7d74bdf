// Reports jobs that have no result as done. Those that end in the same turn share one request, which
// costs client and node far less than a request each.

import { isClosed } from "./errors.js";

const MAX_RECEIPTS = 1000;

export class Finisher {
  /** @type {{ receipts: string[], answered: Promise<void> } | undefined} */
  #open;
  #client;
  #session;

  /**
   * @param {import("./client.js").Client} client
   * @param {import("./session.js").Session} session
   */
  constructor(client, session) {
    this.#client = client;
    this.#session = session;
  }

  /**
   * A node takes all of a request's receipts or none, so after a refusal each goes by itself.
   * @param {string} receipt
   */
  done(receipt) {
    if (!this.#open || this.#open.receipts.length === MAX_RECEIPTS) this.#open = this.#begin();
    const { receipts, answered } = this.#open;
    receipts.push(receipt);
    return answered.catch((error) => {
      if (receipts.length === 1 || isClosed(error)) throw error;
      return this.#client.done({ receipt });
    });
  }

  #begin() {
    /** @type {string[]} */
    const receipts = [];
    const answered = new Promise((resolve) => this.#session.defer(() => resolve(undefined))).then(
      () => {
        if (this.#open?.receipts === receipts) this.#open = undefined;
        this.#session.gather(); // The `pull` for the free slots follows, and can share the sync.
        return this.#client.done(receipts.length === 1 ? { receipt: receipts[0] } : { receipts });
      },
    );
    return { receipts, answered };
  }
}
