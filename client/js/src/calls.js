// Requests that have no answer yet, kept across connections.
//
// Invariant: writes with one ordering key (a topic, a queue or an inbox) take effect in the order
// they were made. A new connection gets them in that order. When the node refuses one for now, the
// key stalls until all its writes are answered and then starts again from there; if a later write
// got through meanwhile, the earlier one fails rather than arrive late.

import { BlasterError, isTransient } from "./errors.js";
import { backoff } from "./time.js";
import { encode } from "./wire.js";

/**
 * @import { Encoded } from "./wire.js"
 *
 * @typedef {object} Policy
 * @property {boolean} [once] Repeating it could do harm, so it fails if its connection drops.
 * @property {string} [orderingKey] Makes it a write, retried in order when the node refuses it for now.
 * @property {string} [dedupe] Sent with it, and reported with its error.
 * @property {number} [extraTime] Allowed on top of the usual timeout.
 * @property {boolean} [isUpkeep] The client's own, for what it holds. These are few, and are not
 *   refused for lack of room.
 *
 * @typedef {object} Call
 * @property {number} id
 * @property {string} op
 * @property {Encoded} encoded
 * @property {(() => object) | undefined} lateFields Encoded anew for each connection.
 * @property {Writes | undefined} writes
 * @property {Policy} policy
 * @property {number} deadline
 * @property {boolean} inFlight
 * @property {boolean} perhapsDone An earlier try may have taken effect.
 * @property {number} refusals
 * @property {BlasterError} [refusal]
 * @property {(reply: any) => void} resolve
 * @property {(error: BlasterError) => void} reject
 *
 * @typedef {object} Writes The unanswered calls with one ordering key.
 * @property {string} key
 * @property {Set<Call>} calls
 * @property {number} inFlight
 * @property {number} newestThrough Calls with lower ids have been overtaken.
 * @property {boolean} stalled
 * @property {any} [timer] Typed loosely, as browsers and Node.js disagree.
 */

/** With no deadline: it ends with its answer, or with the connection that carries it. */
export const UPKEEP = { once: true, extraTime: Infinity, isUpkeep: true };
export const MAX_PENDING_CHARS = 256 * 2 ** 20;
const SWEEP_MS = 250;

/**
 * @param {"topic" | "queue" | "inbox"} kind
 * @param {{ domain?: string }} request
 * @param {string} name
 */
export function orderingKey(kind, { domain = "" }, name) {
  return `${kind}\0${domain}\0${name}`;
}

export class Calls {
  /** @type {Map<number, Call>} */
  #calls = new Map();
  /** @type {Map<string, Writes>} */
  #writes = new Map();
  /** @type {((request: Encoded) => void) | undefined} */
  #send;
  /** @type {BlasterError | undefined} */
  #whyOffline;
  /** @type {ReturnType<typeof setInterval> | undefined} */
  #sweeper;
  /** @type {(() => void)[]} */
  #awaitingWrites = [];
  #received = () => 0;
  #lastHeard = { received: 0, time: -Infinity };
  #lastId = 0;
  #size = 0;

  /** @param {import("./options.js").ConnectOptions} options */
  constructor({ timeout = 60_000, maxPending = 100_000 }) {
    this.timeout = timeout;
    this.maxPending = maxPending;
  }

  /**
   * @param {string} op
   * @param {object | (() => object)} fields A function is asked anew for each connection.
   * @param {Policy} policy
   * @returns {Promise<any>}
   */
  make(op, fields, policy) {
    return new Promise((resolve, reject) => {
      const id = ++this.#lastId;
      const lateFields =
        typeof fields === "function" ? /** @type {() => object} */ (fields) : undefined;
      const encoded = encode(id, op, lateFields?.() ?? fields, policy.dedupe);
      this.#checkRoom(policy);
      /** @type {Call} */
      const call = {
        id,
        op,
        encoded,
        lateFields,
        writes: this.#writesOf(policy.orderingKey),
        policy,
        deadline: performance.now() + this.timeout + (policy.extraTime ?? 0),
        inFlight: false,
        perhapsDone: false,
        refusals: 0,
        resolve,
        reject,
      };
      this.#add(call);
      if (!call.writes?.stalled) this.#transmit(call);
    });
  }

  /**
   * Sends a publish and keeps no record of it. False if it would have to wait.
   * @param {Encoded} request
   * @param {{ domain?: string, topic: string }} fields
   */
  publishUnanswered(request, fields) {
    const writes =
      this.#writes.size > 0 && this.#writes.get(orderingKey("topic", fields, fields.topic));
    if (!this.#send || (writes && writes.stalled)) return false;
    if (writes) writes.newestThrough = ++this.#lastId;
    this.#send(request);
    return true;
  }

  /**
   * Sends a request that gets no answer, if there is a connection.
   * @param {string} op
   * @param {object} fields
   */
  tell(op, fields) {
    const request = encode(undefined, op, fields);
    this.#send?.(request);
  }

  /** @param {{ op: string, id: number, code?: any, message?: any }} frame */
  answer({ op, id, ...results }) {
    const call = this.#calls.get(id);
    if (!call) return;
    if (op === "error") return this.#refused(call, new BlasterError(results.code, results.message));
    const { writes } = call;
    if (writes) writes.newestThrough = Math.max(writes.newestThrough, id);
    if (writes?.stalled) this.#failOvertaken(writes, call);
    this.#remove(call);
    call.resolve(results);
  }

  /**
   * @param {(request: Encoded) => void} send
   * @param {() => number} received Changes whenever something has arrived.
   */
  connected(send, received) {
    this.#send = send;
    this.#received = received;
    this.#whyOffline = undefined;
    for (const call of this.#calls.values()) this.#transmit(call);
  }

  /** @param {BlasterError} reason */
  disconnected(reason) {
    this.#send = undefined;
    this.#whyOffline = reason;
    for (const writes of this.#writes.values()) this.#unstall(writes);
    for (const call of this.#calls.values()) {
      if (!call.inFlight) continue;
      call.perhapsDone = true;
      this.#setInFlight(call, false);
      if (call.policy.once) this.#giveUp(call, reason.message);
    }
  }

  /** @param {BlasterError} reason */
  failAll({ code, message }) {
    for (const call of this.#calls.values()) this.#fail(call, new BlasterError(code, message));
  }

  /** @param {number} ms */
  hasHeardWithin(ms) {
    return performance.now() < this.#lastHeard.time + ms;
  }

  /** Resolves when every write has its answer. */
  async written() {
    if (this.#writes.size === 0) return;
    await new Promise((resolve) => this.#awaitingWrites.push(() => resolve(undefined)));
  }

  /** @param {Policy} policy */
  #checkRoom(policy) {
    const isFull = this.#calls.size >= this.maxPending || this.#size > MAX_PENDING_CHARS;
    if (isFull && !policy.isUpkeep) {
      throw new BlasterError(
        "full",
        `${this.#calls.size} requests are unanswered; await some of them before making more`,
      );
    }
  }

  /** @param {Call} call */
  #add(call) {
    this.#calls.set(call.id, call);
    this.#size += call.encoded.length;
    this.#sweeper ??= setInterval(() => this.#sweep(), SWEEP_MS);
    call.writes?.calls.add(call);
  }

  /** @param {string | undefined} key */
  #writesOf(key) {
    if (key === undefined) return undefined;
    let writes = this.#writes.get(key);
    if (!writes) {
      writes = { key, calls: new Set(), inFlight: 0, newestThrough: 0, stalled: false };
      this.#writes.set(key, writes);
    }
    return writes;
  }

  /** @param {Call} call */
  #remove(call) {
    this.#setInFlight(call, false);
    this.#calls.delete(call.id);
    this.#size -= call.encoded.length;
    if (this.#calls.size === 0) {
      clearInterval(this.#sweeper);
      this.#sweeper = undefined;
    }
    const { writes } = call;
    if (!writes) return;
    writes.calls.delete(call);
    if (writes.calls.size > 0) return this.#restartWhenQuiet(writes);
    this.#unstall(writes);
    this.#writes.delete(writes.key);
    if (this.#writes.size === 0) for (const wake of this.#awaitingWrites.splice(0)) wake();
  }

  /** @param {Call} call */
  #transmit(call) {
    if (!this.#send) return;
    this.#setInFlight(call, true);
    const { id, op, encoded, lateFields, policy } = call;
    this.#send(lateFields ? encode(id, op, lateFields(), policy.dedupe) : encoded);
  }

  /**
   * @param {Call} call
   * @param {boolean} inFlight
   */
  #setInFlight(call, inFlight) {
    const { writes } = call;
    if (writes) writes.inFlight += Number(inFlight) - Number(call.inFlight);
    call.inFlight = inFlight;
  }

  /**
   * @param {Call} call
   * @param {BlasterError} error
   */
  #refused(call, error) {
    const { writes } = call;
    const perhapsDone = error.code === "timeout";
    if (!writes || !isTransient(error) || (perhapsDone && call.policy.once)) {
      return this.#fail(call, error);
    }
    call.perhapsDone ||= perhapsDone;
    call.refusal = error;
    call.refusals++;
    this.#setInFlight(call, false);
    writes.stalled = true;
    if (call.id < writes.newestThrough) this.#giveUp(call, error.message);
    else this.#restartWhenQuiet(writes);
  }

  /**
   * @param {Writes} writes
   * @param {Call} winner
   */
  #failOvertaken(writes, winner) {
    for (const call of writes.calls) {
      if (call === winner) return;
      if (!call.inFlight) this.#giveUp(call, "a later write overtook it");
    }
  }

  /** @param {Writes} writes */
  #restartWhenQuiet(writes) {
    if (!writes.stalled || writes.inFlight > 0 || writes.timer) return;
    const [first] = writes.calls;
    writes.timer = setTimeout(() => {
      this.#unstall(writes);
      for (const call of writes.calls) this.#transmit(call);
    }, backoff(first.refusals));
  }

  /** @param {Writes} writes */
  #unstall(writes) {
    clearTimeout(writes.timer);
    writes.timer = undefined;
    writes.stalled = false;
  }

  /** While bytes arrive, a call that was sent is only waiting for a slow line, and does not expire. */
  #sweep() {
    const now = performance.now();
    const received = this.#received();
    if (received !== this.#lastHeard.received) this.#lastHeard = { received, time: now };
    const isMoving = this.hasHeardWithin(this.timeout);
    for (const call of this.#calls.values()) {
      if (now < call.deadline || (call.inFlight && isMoving)) continue;
      const cause = (this.#whyOffline ?? call.refusal)?.message ?? "the node did not answer";
      this.#giveUp(call, `${cause} (gave up after ${this.timeout} ms)`);
    }
  }

  /**
   * @param {Call} call
   * @param {string} cause
   */
  #giveUp(call, cause) {
    const error =
      call.inFlight || call.perhapsDone
        ? new BlasterError("timeout", `${call.op} may or may not have been done: ${cause}`)
        : new BlasterError("unavailable", `${call.op} was not done: ${cause}`);
    this.#fail(call, error);
  }

  /**
   * @param {Call} call
   * @param {BlasterError} error
   */
  #fail(call, error) {
    this.#remove(call);
    error.dedupe = call.policy.dedupe;
    call.reject(error);
  }
}
