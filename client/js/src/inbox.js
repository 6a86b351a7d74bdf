import { received } from "./payload.js";
import { Stream } from "./stream.js";

/**
 * @import { InboxMessage, InDomain } from "./protocol.js"
 * @import { Session } from "./session.js"
 */

/**
 * The node leases only a few messages to a connection at once, which bounds what is unread.
 * @extends {Stream<InboxMessage>}
 */
export class Inbox extends Stream {
  #release;

  /**
   * @param {Session} session
   * @param {InDomain} request
   */
  static async open(session, request) {
    const inbox = new Inbox(session, request);
    try {
      await session.call("inbox", request);
    } catch (error) {
      await inbox.close();
      throw error;
    }
    return inbox;
  }

  /**
   * @private
   * @param {Session} session
   * @param {InDomain} request
   */
  constructor(session, request) {
    super();
    const listener = (/** @type {any} */ event) => {
      if (event.receipt && event.domain === (request.domain ?? "")) this.push(received(event), 0);
    };
    session.listeners.add(listener);
    const unwatch = session.watch((state, reason) => {
      if (state === "connected") return;
      this.discard(); // Their leases are gone, so they will come again.
      if (state === "closed") return this.finish(reason);
      session.restore("inbox", request, () => !this.finished).catch((error) => this.finish(error));
    });
    this.#release = () => {
      session.listeners.delete(listener);
      unwatch();
    };
  }

  /** @override */
  async close() {
    this.#release();
    await super.close();
  }
}
