import { BlasterError } from "./errors.js";
import { received } from "./payload.js";
import { Stream } from "./stream.js";

/**
 * @import { InboxMessage } from "./protocol.js"
 * @import { Session } from "./session.js"
 */

// The node leases fewer than this at once, so only repeats of expired leases pile up so high.
const MAX_UNREAD = 10_000;
const STOP = { extraTime: Infinity, isUpkeep: true };

/**
 * All that is sent to a client's user. A message does not say which domain's inbox it came from,
 * so a client has one stream for them all.
 * @extends {Stream<InboxMessage>}
 */
export class Inbox extends Stream {
  /**
   * The request for each domain.
   * @type {Map<string | undefined, object>}
   */
  #requests = new Map();
  #uncheckedErrors = 0;
  #session;
  #unwatch;

  /** @param {Session} session */
  constructor(session) {
    super();
    this.#session = session;
    session.listeners.add(this.#onEvent);
    this.#unwatch = session.watch((state, reason) => {
      if (state === "connected") return;
      this.discard(); // Their leases are gone, so they will come again.
      if (state === "closed") return this.finish(reason);
      for (const request of this.#requests.values()) void this.#reopen(request);
    });
  }

  /** @param {{ domain?: string, lease?: number }} request */
  async receive({ ...request }) {
    await this.#session.call("inbox", request);
    this.#requests.set(request.domain, request);
  }

  /**
   * @protected
   * @override
   * @param {unknown} [error]
   */
  finish(error) {
    // With no connection it waits behind the requests that would open the inbox again.
    if (!this.finished) this.#session.call("inbox", { stop: true }, STOP).catch(() => {});
    this.#session.listeners.delete(this.#onEvent);
    this.#unwatch();
    super.finish(error);
  }

  /** An unconfirmed publish is refused with the same error that ends an inbox, so ask again. */
  async #checkRights() {
    if (this.#uncheckedErrors++ > 0) return;
    while (this.#uncheckedErrors > 0) {
      const covered = this.#uncheckedErrors;
      await Promise.all([...this.#requests.values()].map((request) => this.#reopen(request)));
      this.#uncheckedErrors -= covered;
    }
  }

  /** @param {object} request */
  #reopen(request) {
    return this.#session
      .restore("inbox", request, () => !this.finished)
      .catch((error) => this.finish(error));
  }

  /** @param {any} event */
  #onEvent = (event) => {
    // The other errors without an id end a worker's queue, or precede a hang-up.
    if (event.op === "error" && !event.queue && event.code === "forbidden") {
      if (!event.domain && this.#session.unconfirmed.used) void this.#checkRights();
      else this.finish(new BlasterError(event.code, event.message));
    } else if (event.receipt && !this.holds(MAX_UNREAD, Infinity)) {
      this.push(received(event), 0);
    }
  };
}
