// The worker loop. It pulls only as many jobs as it has free slots, so it never holds a job that it
// is not running. When idle it waits for `ready`. A node sends that only to a connection that holds
// no job, so otherwise it waits in a `pull`, briefly, as one cannot be taken back when stopping.

import { BlasterError, GiveUp, isClosed, isTransient, positive, Snooze } from "./errors.js";
import { Finisher } from "./finisher.js";
import { callHandler, isHandlerWaiting } from "./handlers.js";
import { KeptLease } from "./kept-lease.js";
import { received, resultOf } from "./payload.js";
import { Alarm, backoff } from "./time.js";

/**
 * @import { Client } from "./client.js"
 * @import { Handler, WorkOptions } from "./options.js"
 * @import { Job } from "./protocol.js"
 * @import { Session } from "./session.js"
 */

const IDLE_POLL_MS = 900_000; // `ready` wakes a worker; polls cost on a metered line.
const SHARED_POLL_MS = 5000; // The application's own pulls keep `ready` away.
const BUSY_POLL_MS = 1000;
const MAX_PULL = 1000;
const MAX_REASON_CHARS = 4000;
const SHORT_RESULT_CHARS = 1000;
const TOO_LATE = ["stale_lease", "closed"];

export class Worker {
  /**
   * Resolves once the worker has stopped and its jobs are reported. Rejects if it cannot go on,
   * as when it lacks the right to pull.
   * @type {Promise<void>}
   */
  finished;

  /**
   * Jobs that are not reported yet.
   * @type {Set<Promise<void>>}
   */
  #running = new Set();
  /** Handlers that have not ended. */
  #busy = 0;
  #alarm = new Alarm();
  #willRing = false;
  #stopping = false;
  #registered = false;
  #client;
  #session;
  #finisher;
  #workers;
  #handler;
  #options;

  /**
   * @param {Client} client
   * @param {Session} session
   * @param {Set<Worker>} workers The client's workers, which this one is among until it has finished.
   * @param {WorkOptions} options
   * @param {Handler} handler
   */
  constructor(client, session, workers, options, handler) {
    if (typeof handler !== "function") {
      throw new BlasterError("bad_request", "a worker needs a function to call with each job");
    }
    this.#client = client;
    this.#session = session;
    this.#finisher = new Finisher(client, session);
    this.#workers = workers;
    this.#handler = handler;
    this.#options = {
      domain: options.domain ?? "",
      queues: options.queues ?? [options.queue],
      name: options.name,
      concurrency: positive("concurrency", options.concurrency ?? 1),
      lease: positive("lease", options.lease ?? 30_000),
      retryDelay: options.retryDelay ?? usualRetryDelay,
      onError: options.onError ?? logError,
    };
    workers.add(this);
    this.finished = this.#run();
  }

  /**
   * Has them look again, as their connection may no longer be told `ready`.
   * @param {Set<Worker>} workers
   */
  static wake(workers) {
    for (const worker of workers) worker.#alarm.ring();
  }

  /**
   * Takes no more jobs, and resolves when the running ones are finished and reported. A job's
   * handler is not kept waiting for that.
   */
  stop() {
    this.#stopping = true;
    this.#alarm.ring();
    if (this.#busy === 0) return this.finished;
    return isHandlerWaiting().then((isWaiting) => (isWaiting ? undefined : this.finished));
  }

  async #run() {
    const listener = (/** @type {any} */ event) => {
      if (this.#options.queues.includes(event.queue)) this.#alarm.ring();
    };
    this.#session.listeners.add(listener);
    const unwatch = this.#session.watch((state) => this.#onState(state));
    const holds = () => this.#running.size > 0;
    this.#session.holders.add(holds);
    try {
      await this.#loop();
    } finally {
      this.#session.listeners.delete(listener);
      await this.#unregister();
      await Promise.all(this.#running);
      unwatch();
      this.#session.holders.delete(holds);
      this.#workers.delete(this);
    }
  }

  /** The node counts connections, so a queue that another worker here serves stays registered. */
  async #unregister() {
    if (!this.#registered) return;
    this.#registered = false;
    const { domain } = this.#options;
    const served = [...this.#workers]
      .filter((other) => other.#registered && other.#options.domain === domain)
      .flatMap((other) => other.#options.queues);
    const queues = this.#options.queues.filter((queue) => !served.includes(queue));
    if (queues.length === 0) return;
    // If this fails, the registration has ended with the connection.
    await this.#session
      .call("worker", { domain, queues, stop: true }, { once: true })
      .catch(() => {});
  }

  async #loop() {
    for (let failures = 0; !this.#stopping;) {
      try {
        await this.#alarm.sleep(await this.#fillSlots());
        failures = 0;
      } catch (error) {
        if (isClosed(error)) return;
        const isFull = error instanceof BlasterError && error.code === "full";
        if (!isTransient(error) && !isFull) throw error;
        if (failures === 0 && this.#session.state === "connected") this.#options.onError(error);
        await this.#alarm.sleep(backoff(failures++));
      }
    }
  }

  /** Starts what jobs it can, and says how long to sleep if nothing happens. */
  async #fillSlots() {
    const { domain, queues, name, concurrency, lease } = this.#options;
    const max = Math.min(concurrency - this.#busy, MAX_PULL);
    if (max === 0 || this.#session.state === "reconnecting") return Infinity;
    if (!this.#registered) {
      await this.#session.call("worker", { domain, queues, name }, { once: true });
      this.#registered = true;
      return 0;
    }
    const wait = this.#isConnectionBusy() ? BUSY_POLL_MS : 0;
    const request = { domain, queues, max, lease, wait };
    const asked = performance.now();
    const { jobs, retryIn } = await this.#session.call("pull", request, {
      once: true,
      extraTime: wait,
    });
    if (jobs.length > 0 && this.#running.size === 0) Worker.wake(this.#workers);
    for (const job of jobs) this.#start(received(job));
    if (jobs.length > 0) return 0;
    const idle = this.#session.pullsItself ? SHARED_POLL_MS : IDLE_POLL_MS;
    return Math.min(retryIn ?? Infinity, wait ? asked + wait - performance.now() : idle);
  }

  #isConnectionBusy() {
    return this.#busy > 0 || [...this.#workers].some((it) => it !== this && it.#running.size > 0);
  }

  /** @param {import("./options.js").State} state */
  #onState(state) {
    this.#alarm.ring();
    if (state !== "connected") this.#registered = false;
  }

  /** @param {Job} job */
  #start(job) {
    const ended = () => {
      this.#running.delete(work);
      this.#alarm.ring();
    };
    const work = this.#perform(job).then(ended, (error) => {
      ended();
      this.#options.onError(error, job);
    });
    this.#running.add(work);
  }

  /** @param {Job} job */
  async #perform(job) {
    const lease = new KeptLease(this.#session, job, this.#options.lease);
    let value;
    try {
      value = await this.#handle(job, lease);
    } catch (error) {
      if (!lease.isLost) await this.#client.fail(this.#failure(job, error));
      if (error instanceof Snooze) return;
      throw error;
    }
    // Even after a lost lease: nobody may have taken it yet.
    await (value === undefined ? this.#finisher.done(job.receipt) : this.#complete(job, value));
  }

  /**
   * The slot is free as soon as the handler has ended, so the next pull leaves with the report.
   * @param {Job} job
   * @param {KeptLease} lease
   */
  async #handle(job, lease) {
    this.#busy++;
    try {
      return await callHandler(this.#handler, job, lease.context);
    } finally {
      lease.release();
      this.#busy--;
      this.#ringAfterTurn();
    }
  }

  #ringAfterTurn() {
    if (this.#willRing) return;
    this.#willRing = true;
    this.#session.defer(() => {
      this.#willRing = false;
      this.#alarm.ring();
    });
  }

  /**
   * A result that cannot be kept is no reason to run the job again.
   * @param {Job} job
   * @param {unknown} value
   */
  async #complete({ receipt }, value) {
    try {
      const result = resultOf(value, this.#client.hello.limits.messageBytes);
      if (result.data) await this.#allowForSending(receipt, result.data);
      await this.#client.done({ receipt, ...result });
    } catch (error) {
      const isTooLate = error instanceof BlasterError && TOO_LATE.includes(error.code);
      if (!isTooLate) await this.#client.done({ receipt });
      throw error;
    }
  }

  /**
   * No `extend` can pass a long result. The slowest line takes a millisecond for a byte, and a
   * character takes up to three.
   * @param {string} receipt
   * @param {import("./protocol.js").Data} data
   */
  async #allowForSending(receipt, data) {
    const size = typeof data === "string" ? data.length : data.byteLength;
    if (size <= SHORT_RESULT_CHARS || size > this.#client.hello.limits.messageBytes) return;
    const lease = this.#options.lease + 3 * size;
    // Awaited, or they could share one message. If it fails, the `done` may succeed even so.
    await this.#session.call("extend", { receipt, lease }).catch(() => {});
  }

  /**
   * @param {Job} job
   * @param {unknown} error
   */
  #failure(job, error) {
    const { receipt } = job;
    if (error instanceof Snooze) return { receipt, snooze: true, delay: asDelay(error.delay) };
    const reason = reasonOf(error);
    if (error instanceof GiveUp) return { receipt, reason, dead: true };
    return { receipt, reason, delay: asDelay(this.#options.retryDelay(job)) };
  }
}

/**
 * Undefined leaves it to the queue's `backoff`.
 * @param {Job} job
 */
function usualRetryDelay(job) {
  return job.backoff ? undefined : Math.min(500 * 2 ** job.attempt, 60_000);
}

/** @param {number | undefined} ms */
function asDelay(ms) {
  return ms === undefined ? undefined : Math.max(Math.ceil(ms), 0);
}

/** @param {unknown} error */
function reasonOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.slice(0, MAX_REASON_CHARS).replace(/\p{Surrogate}/gu, "\ufffd");
}

/**
 * @param {unknown} error
 * @param {Job} [job]
 */
function logError(error, job) {
  console.error("blaster: %s:", job ? `job ${job.job}` : "worker", error);
}
