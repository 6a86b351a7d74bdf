// Publishes that get no answer of their own. A node reads in order, so the answer to a `ping` shows
// that it has read all those before it; until then they count against the bounds below.
//
// One that cannot be sent at once, in its place, becomes a memory-only call with an id, so that
// Calls keeps the order of both kinds.

import { MAX_PENDING_CHARS, orderingKey, UPKEEP } from "./calls.js";
import { BlasterError } from "./errors.js";
import { encode } from "./wire.js";

/**
 * @import { Calls } from "./calls.js"
 * @import { UnconfirmedPublish } from "./protocol.js"
 */

// Past either of these, publishers are made to wait.
const WINDOW = 10_000;
const WINDOW_CHARS = 16 * 2 ** 20;
// While one ping is unanswered, another follows only after this share of the window.
const PINGS_PER_WINDOW = 10;
const HAS_ROOM = Promise.resolve();

export class Unconfirmed {
  /** Whether there has ever been one. */
  used = false;

  /**
   * Pings, and publishes that became calls. None rejects.
   * @type {Set<Promise<void>>}
   */
  #unsettled = new Set();
  #pings = 0;
  #unread = { count: 0, chars: 0 };
  #unpinged = { count: 0, chars: 0 };
  /** @type {(() => void)[]} */
  #waitingForRoom = [];
  /** @type {unknown} */
  #failure;
  #flushes = 0;
  #reported = false; // A failure, since the last ping or call was made.
  #onError;
  #calls;
  #window;

  /**
   * @param {Calls} calls
   * @param {(error: unknown) => void} onError
   */
  constructor(calls, onError) {
    this.#onError = onError;
    this.#calls = calls;
    this.#window = Math.min(WINDOW, calls.maxPending);
  }

  /**
   * Resolves when there is room for another.
   * @param {UnconfirmedPublish} fields As the wire wants them.
   */
  publish(fields) {
    const unread = this.#unread;
    if (unread.count >= this.#calls.maxPending || unread.chars > MAX_PENDING_CHARS) {
      throw new BlasterError("full", `${unread.count} publishes are unread; await each one`);
    }
    const request = encode(undefined, "publish", fields);
    const isSent = this.#calls.publishUnanswered(request, fields);
    this.used = true;
    unread.count++;
    unread.chars += request.length;
    if (isSent) {
      this.#unpinged.count++;
      this.#unpinged.chars += request.length;
      if (this.#pings === 0 || this.#fills(this.#unpinged, PINGS_PER_WINDOW)) this.#ping();
    } else {
      this.#publishAsCall(fields, request.length);
    }
    if (!this.#fills(unread, 1)) return HAS_ROOM;
    return new Promise((resolve) => this.#waitingForRoom.push(() => resolve(undefined)));
  }

  /**
   * For an error that has no id. One that comes when all are read is a master's late refusal, or
   * precedes a hang-up; no flush is waiting for either.
   * @param {{ code: any, message: string }} frame
   */
  refused({ code, message }) {
    if (this.#pings > 0) {
      this.#fail(new BlasterError(code, `an unconfirmed publish was refused: ${message}`));
    } else if (this.used) {
      this.#report(new BlasterError(code, message));
    }
  }

  /**
   * The connection has ended. What was sent on it and is not known to be read may be lost.
   * @param {BlasterError} reason
   */
  disconnected(reason) {
    if (this.#pings === 0) return;
    const message = `unconfirmed publishes may have been lost: ${reason.message}`;
    this.#fail(new BlasterError("timeout", message));
    this.#release(this.#takeUnpinged());
  }

  /** Resolves once all so far are read, or have failed. */
  async settled() {
    if (this.#unpinged.count > 0) this.#ping();
    await Promise.all(this.#unsettled);
  }

  /** Flushes that wait at the same time all hear of a failure, since it may be any one's. */
  async flush() {
    this.#flushes++;
    await this.settled();
    const failure = this.#failure;
    if (--this.#flushes === 0) this.#failure = undefined;
    if (failure) throw failure;
  }

  /** @param {unknown} error */
  #fail(error) {
    this.#failure ??= error;
    this.#report(error);
  }

  /** @param {unknown} error */
  #report(error) {
    if (!this.#reported) this.#onError(error);
    this.#reported = true;
  }

  /**
   * @param {{ count: number, chars: number }} amount
   * @param {number} times
   */
  #fills({ count, chars }, times) {
    return count * times >= this.#window || chars * times >= WINDOW_CHARS;
  }

  /**
   * @param {UnconfirmedPublish} fields
   * @param {number} chars
   */
  #publishAsCall(fields, chars) {
    const policy = { orderingKey: orderingKey("topic", fields, fields.topic), once: true };
    const call = this.#calls.make("publish", { ...fields, persistent: false }, policy);
    this.#track(call, { count: 1, chars });
  }

  /** It has no deadline: a node that reads slowly must slow the publisher, not fill its memory. */
  #ping() {
    const run = this.#takeUnpinged();
    this.#pings++;
    const pong = this.#calls
      .make("ping", {}, UPKEEP)
      .catch(() => {}) // It fails with its connection, which `disconnected` reports.
      .then(() => {
        if (--this.#pings === 0 && this.#unpinged.count > 0) this.#ping();
      });
    this.#track(pong, run);
  }

  #takeUnpinged() {
    const run = this.#unpinged;
    this.#unpinged = { count: 0, chars: 0 };
    return run;
  }

  /**
   * @param {Promise<unknown>} answer
   * @param {{ count: number, chars: number }} amount What it stands for.
   */
  #track(answer, amount) {
    const settled = answer
      .catch((error) => this.#fail(error))
      .then(() => {
        this.#unsettled.delete(settled);
        this.#release(amount);
      });
    this.#unsettled.add(settled);
    this.#reported = false;
  }

  /** @param {{ count: number, chars: number }} amount */
  #release({ count, chars }) {
    this.#unread.count -= count;
    this.#unread.chars -= chars;
    if (!this.#fills(this.#unread, 1)) for (const wake of this.#waitingForRoom.splice(0)) wake();
  }
}
