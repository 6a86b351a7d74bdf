// The lease of a job whose handler is running. It is extended every third of its term, at once on a
// new connection, and soon when there is progress to report.
//
// It counts as lost when it may be another's: a whole term has passed unconfirmed, or a lost
// connection's linger has. An ordinary job waits its whole term for a node that has stopped, as
// that usually comes back. It also waits for an `extend` that a busy line holds up, since the node
// keeps the lease meanwhile. A bucket must never have two workers, so it waits for neither.

import { UPKEEP } from "./calls.js";
import { BlasterError, isTransient } from "./errors.js";
import { CLAIM_PAUSE_MS, MAX_TIMER_MS } from "./time.js";

/**
 * @import { JobContext, State } from "./options.js"
 * @import { Job, Progress } from "./protocol.js"
 * @import { Session } from "./session.js"
 */

const PROGRESS_PAUSE_MS = 250;
const MAX_PROGRESS_CHARS = 256;

export class KeptLease {
  /** @type {AbortController | undefined} */
  #lost;
  /** @type {Progress | undefined} */
  #unreported;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #isKept = true;
  #isAsking = false;
  #hadTrouble = false; // Since the last extension.
  #askedAt = -Infinity;
  #extendAt;
  #expiry;
  /** @type {(() => void) | undefined} */
  #unwatch;
  #session;
  #job;
  #term;

  /**
   * @param {Session} session
   * @param {Job} job
   * @param {number} term
   * @param {number} pulledAt A job that was long on its way is extended at once.
   * @param {number} arrivedAt
   */
  constructor(session, job, term, pulledAt, arrivedAt) {
    this.#session = session;
    this.#job = job;
    this.#term = term;
    this.#extendAt = pulledAt + term / 3;
    this.#expiry = arrivedAt + term;
  }

  /** Starts the timer and watches the connection, which are of no use before the turn has ended. */
  keep() {
    if (!this.#isKept) return;
    const { state } = this.#session;
    this.#unwatch = this.#session.watch((state) => this.#onState(state));
    if (state === "connected") this.#advance();
    else this.#onState(state);
  }

  get isLost() {
    return this.#lost?.signal.aborted ?? false;
  }

  /** It is costly to make in Node.js, so that waits until a handler asks for it. */
  get signal() {
    return (this.#lost ??= new AbortController()).signal;
  }

  get context() {
    return /** @type {Context & JobContext} */ (new Context(this, (it) => this.#report(it)));
  }

  release() {
    this.#isKept = false;
    this.#unwatch?.();
    clearTimeout(this.#timer);
  }

  /**
   * Checked here, since a node that refuses the progress does not extend the lease either.
   * @param {Progress} progress
   */
  #report(progress) {
    const isText = typeof progress === "string";
    if (isText ? progress.length > MAX_PROGRESS_CHARS : !Number.isFinite(progress)) {
      const message = `progress is a number, or a string of up to ${MAX_PROGRESS_CHARS} characters`;
      throw new BlasterError("bad_request", message);
    }
    const isDue = this.#unreported !== undefined;
    this.#unreported = isText ? progress.replace(/\p{Surrogate}/gu, "\ufffd") : progress;
    if (!isDue) this.#advance();
  }

  /** @param {State} state */
  #onState(state) {
    if (state === "closed") return this.#lose(leaseLost("the client was closed"));
    this.#hadTrouble = true;
    if (state === "connected") {
      this.#extendAt = 0;
    } else if (!this.#session.nodeStopped || "bucket" in this.#job) {
      this.#expiry = Math.min(this.#expiry, performance.now() + this.#session.sureLinger);
    }
    this.#advance();
  }

  /** Does what is due, and sets the timer for what comes next. */
  #advance() {
    clearTimeout(this.#timer);
    if (!this.#isKept) return;
    const now = performance.now();
    if (now >= this.#expiry && this.#isHeldUp()) this.#allowForLine();
    if (now >= this.#expiry) return this.#lose(leaseLost("it was not extended"));
    const reportAt = this.#unreported === undefined ? Infinity : this.#askedAt + PROGRESS_PAUSE_MS;
    const askAt = Math.min(this.#extendAt, reportAt);
    if (!this.#isAsking && now >= askAt) void this.#extend(now);
    const next = Math.min(this.#expiry, this.#isAsking ? Infinity : askAt);
    this.#timer = setTimeout(() => this.#advance(), Math.min(next - now, MAX_TIMER_MS));
  }

  #isHeldUp() {
    return this.#isAsking && !this.#hadTrouble && this.#session.hasHeardWithin(this.#term / 3);
  }

  #allowForLine() {
    if ("bucket" in this.#job) return;
    this.#expiry = Math.max(this.#expiry, performance.now() + this.#term / 3);
  }

  /** @param {number} now */
  async #extend(now) {
    const progress = this.#unreported;
    const request = { receipt: this.#job.receipt, lease: this.#term, progress };
    this.#isAsking = true;
    this.#askedAt = now;
    try {
      await this.#session.call("extend", request, UPKEEP);
      if (this.#unreported === progress) this.#unreported = undefined;
      this.#expiry = now + this.#term;
      this.#extendAt = now + this.#term / 3;
      this.#hadTrouble = false;
      this.#allowForLine();
    } catch (error) {
      this.#hadTrouble = true;
      if (this.#isKept && !isTransient(error)) this.#lose(error);
      this.#extendAt = performance.now() + Math.min(this.#term / 10, CLAIM_PAUSE_MS);
    }
    this.#isAsking = false;
    this.#advance();
  }

  /** @param {unknown} reason */
  #lose(reason) {
    this.release();
    (this.#lost ??= new AbortController()).abort(reason);
  }
}

/** What a handler is given of its lease. Its members can be copied and set, as a plain object's. */
class Context {
  /**
   * Shared by all contexts: an object literal's getter costs seven times as much.
   * @type {PropertyDescriptor & ThisType<Context>}
   */
  static #SIGNAL = {
    configurable: true,
    enumerable: true,
    get() {
      return this.#source.signal;
    },
    set(signal) {
      this.#source = { signal };
    },
  };

  #source;

  /**
   * @param {{ signal: AbortSignal }} source
   * @param {JobContext["progress"]} progress
   */
  constructor(source, progress) {
    this.#source = source;
    this.progress = progress;
    Object.defineProperty(this, "signal", Context.#SIGNAL);
  }
}

/** @param {string} why */
function leaseLost(why) {
  return new BlasterError(
    "stale_lease",
    `the lease is lost, as ${why}; another worker may take over`,
  );
}
