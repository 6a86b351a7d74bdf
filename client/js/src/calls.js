// Requests that have no answer yet, kept across connections.
//
// Invariant: the writes of one lane (a topic, a queue or an inbox) take effect in the order they
// were made. A new connection gets them in that order. When the node refuses one for now, its lane
// stalls until all of it is answered and then starts again from there; if a later write got
// through meanwhile, the earlier one fails rather than arrive late.

import { BlasterError, isTransient } from "./errors.js";
import { backoff } from "./time.js";

/**
 * @typedef {object} Policy
 * @property {boolean} [once] Repeating it could do harm, so it fails if its connection drops.
 * @property {string} [lane] Makes it a write, retried in order when the node refuses it for now.
 * @property {string} [dedupe] Reported with its error.
 * @property {number} [extraTime] Allowed on top of the usual timeout. Infinity is for restoring
 *   what a lost connection held, which neither expires nor is refused for lack of room.
 *
 * @typedef {object} Call
 * @property {number} id
 * @property {string} op
 * @property {() => string} encode
 * @property {number} size
 * @property {Policy} policy
 * @property {number} deadline
 * @property {boolean} inFlight
 * @property {boolean} perhapsDone An earlier try may have taken effect.
 * @property {number} refusals
 * @property {BlasterError} [refusal]
 * @property {(reply: any) => void} resolve
 * @property {(error: BlasterError) => void} reject
 *
 * @typedef {object} Lane
 * @property {Set<Call>} calls
 * @property {number} inFlight
 * @property {number} confirmed The id of its newest write that succeeded.
 * @property {boolean} stalled
 * @property {any} [timer] Typed loosely, as browsers and Node.js disagree.
 */

const MAX_PENDING_CHARS = 256 * 2 ** 20;
const SWEEP_MS = 250;
// JSON.stringify escapes a surrogate only when it stands alone.
const LONE_SURROGATE = /(?<!\\)(?:\\\\)*\\ud[89a-f]/;

export class Calls {
  /** @type {Map<number, Call>} */
  #calls = new Map();
  /** @type {Map<string | undefined, Lane>} */
  #lanes = new Map();
  /** @type {((text: string) => void) | undefined} */
  #send;
  /** @type {BlasterError | undefined} */
  #whyOffline;
  /** @type {ReturnType<typeof setInterval> | undefined} */
  #sweeper;
  /** @type {(() => void)[]} */
  #awaitingWrites = [];
  #lastId = 0;
  #size = 0;
  #timeout;
  #maxPending;

  /** @param {import("./options.js").ConnectOptions} options */
  constructor({ timeout = 60_000, maxPending = 100_000 }) {
    this.#timeout = timeout;
    this.#maxPending = maxPending;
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
      const isLate = typeof fields === "function";
      // The id comes first, where a node finds it even in a request too large to read.
      const current = () =>
        JSON.stringify(Object.assign({ id, op }, isLate ? fields() : fields, { id, op }));
      const text = current();
      this.#admit(text, policy);
      /** @type {Call} */
      const call = {
        id,
        op,
        encode: isLate ? current : () => text,
        size: text.length,
        policy,
        deadline: performance.now() + this.#timeout + (policy.extraTime ?? 0),
        inFlight: false,
        perhapsDone: false,
        refusals: 0,
        resolve,
        reject,
      };
      this.#add(call);
      if (!this.#lanes.get(policy.lane)?.stalled) this.#transmit(call);
    });
  }

  /** @param {{ op: string, id: number, code?: any, message?: any }} frame */
  answer({ op, id, ...results }) {
    const call = this.#calls.get(id);
    if (!call) return;
    const lane = this.#lanes.get(call.policy.lane);
    if (op === "error") {
      this.#refused(call, lane, new BlasterError(results.code, results.message));
      return;
    }
    if (lane) lane.confirmed = Math.max(lane.confirmed, id);
    if (lane?.stalled) this.#failOvertaken(lane, call);
    this.#remove(call);
    call.resolve(results);
  }

  /** @param {(text: string) => void} send */
  connected(send) {
    this.#send = send;
    this.#whyOffline = undefined;
    for (const call of this.#calls.values()) this.#transmit(call);
  }

  /** @param {BlasterError} reason */
  disconnected(reason) {
    this.#send = undefined;
    this.#whyOffline = reason;
    for (const lane of this.#lanes.values()) this.#unstall(lane);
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

  /** Resolves when every write has its answer. */
  async written() {
    if (this.#lanes.size === 0) return;
    await new Promise((resolve) => this.#awaitingWrites.push(() => resolve(undefined)));
  }

  /**
   * @param {string} text
   * @param {Policy} policy
   */
  #admit(text, policy) {
    if (text.includes("\\ud") && LONE_SURROGATE.test(text)) {
      throw new BlasterError(
        "bad_request",
        "a string holds half of a surrogate pair, which UTF-8 cannot carry; was it cut in two?",
      );
    }
    const isFull = this.#calls.size >= this.#maxPending || this.#size > MAX_PENDING_CHARS;
    if (isFull && policy.extraTime !== Infinity) {
      throw new BlasterError(
        "full",
        `${this.#calls.size} requests are unanswered; await some of them before making more`,
      );
    }
  }

  /** @param {Call} call */
  #add(call) {
    this.#calls.set(call.id, call);
    this.#size += call.size;
    this.#sweeper ??= setInterval(() => this.#sweep(), SWEEP_MS);
    const name = call.policy.lane;
    if (name === undefined) return;
    const lane = this.#lanes.get(name) ?? {
      calls: new Set(),
      inFlight: 0,
      confirmed: 0,
      stalled: false,
    };
    lane.calls.add(call);
    this.#lanes.set(name, lane);
  }

  /** @param {Call} call */
  #remove(call) {
    this.#setInFlight(call, false);
    this.#calls.delete(call.id);
    this.#size -= call.size;
    if (this.#calls.size === 0) {
      clearInterval(this.#sweeper);
      this.#sweeper = undefined;
    }
    const lane = this.#lanes.get(call.policy.lane);
    if (!lane) return;
    lane.calls.delete(call);
    if (lane.calls.size > 0) return this.#restartWhenQuiet(lane);
    this.#unstall(lane);
    this.#lanes.delete(call.policy.lane);
    if (this.#lanes.size === 0) for (const wake of this.#awaitingWrites.splice(0)) wake();
  }

  /** @param {Call} call */
  #transmit(call) {
    if (!this.#send) return;
    this.#setInFlight(call, true);
    this.#send(call.encode());
  }

  /**
   * @param {Call} call
   * @param {boolean} inFlight
   */
  #setInFlight(call, inFlight) {
    const lane = this.#lanes.get(call.policy.lane);
    if (lane) lane.inFlight += Number(inFlight) - Number(call.inFlight);
    call.inFlight = inFlight;
  }

  /**
   * @param {Call} call
   * @param {Lane | undefined} lane
   * @param {BlasterError} error
   */
  #refused(call, lane, error) {
    const perhapsDone = error.code === "timeout";
    if (!lane || !isTransient(error) || (perhapsDone && call.policy.once)) {
      return this.#fail(call, error);
    }
    call.perhapsDone ||= perhapsDone;
    call.refusal = error;
    call.refusals++;
    this.#setInFlight(call, false);
    lane.stalled = true;
    if (call.id < lane.confirmed) this.#giveUp(call, error.message);
    else this.#restartWhenQuiet(lane);
  }

  /**
   * @param {Lane} lane
   * @param {Call} winner
   */
  #failOvertaken(lane, winner) {
    for (const call of lane.calls) {
      if (call === winner) return;
      if (!call.inFlight) this.#giveUp(call, "a later write overtook it");
    }
  }

  /** @param {Lane} lane */
  #restartWhenQuiet(lane) {
    if (!lane.stalled || lane.inFlight > 0 || lane.timer) return;
    const [first] = lane.calls;
    lane.timer = setTimeout(() => {
      this.#unstall(lane);
      for (const call of lane.calls) this.#transmit(call);
    }, backoff(first.refusals));
  }

  /** @param {Lane} lane */
  #unstall(lane) {
    clearTimeout(lane.timer);
    lane.timer = undefined;
    lane.stalled = false;
  }

  #sweep() {
    const now = performance.now();
    for (const call of this.#calls.values()) {
      if (now < call.deadline) continue;
      const cause = (this.#whyOffline ?? call.refusal)?.message ?? "the node did not answer";
      this.#giveUp(call, `${cause} (gave up after ${this.#timeout} ms)`);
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
