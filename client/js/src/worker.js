// The worker loop. It pulls only as many jobs as it has free slots, so it never holds a job that it
// is not running. When idle it waits for `ready`. A node sends that only to a connection that holds
// no job, so otherwise it waits in a `pull`, briefly, as one cannot be taken back when stopping.

import { BlasterError, isClosed, isTransient, positive } from "./errors.js";
import { received } from "./payload.js";
import { Alarm, backoff, CLAIM_PAUSE_MS, MAX_TIMER_MS } from "./time.js";

/**
 * @import { Client } from "./client.js"
 * @import { Handler, WorkOptions } from "./options.js"
 * @import { Job } from "./protocol.js"
 * @import { Session } from "./session.js"
 */

const IDLE_POLL_MS = 5000; // Covers a `ready` that was lost between nodes.
const BUSY_POLL_MS = 1000;
const MAX_PULL = 1000;
const MAX_REASON_CHARS = 4000;

export class Worker {
  /**
   * Resolves once the worker has stopped and its jobs are reported. Rejects if it cannot go on,
   * as when it lacks the right to pull.
   * @type {Promise<void>}
   */
  finished;

  /** @type {Map<AbortController, Promise<void>>} */
  #running = new Map();
  #alarm = new Alarm();
  #stopping = false;
  #registered = false;
  #client;
  #session;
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
    this.#workers = workers;
    this.#handler = handler;
    this.#options = {
      domain: options.domain ?? "",
      queues: options.queues ?? [options.queue],
      name: options.name,
      concurrency: positive("concurrency", options.concurrency ?? 1),
      lease: positive("lease", options.lease ?? 30_000),
      retryDelay: options.retryDelay ?? ((job) => Math.min(500 * 2 ** job.attempt, 60_000)),
      onError: options.onError ?? logError,
    };
    for (const other of workers) other.#alarm.ring();
    workers.add(this);
    this.finished = this.#run();
  }

  /** Takes no more jobs, and resolves when the running ones are finished and reported. */
  stop() {
    this.#stopping = true;
    this.#alarm.ring();
    return this.finished;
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
      await Promise.all(this.#running.values());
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
        if (!isTransient(error)) throw error;
        if (failures === 0 && this.#session.state === "connected") this.#options.onError(error);
        await this.#alarm.sleep(backoff(failures++));
      }
    }
  }

  /** Starts what jobs it can, and says how long to sleep if nothing happens. */
  async #fillSlots() {
    const { domain, queues, name, concurrency, lease } = this.#options;
    const max = Math.min(concurrency - this.#running.size, MAX_PULL);
    if (max === 0 || this.#session.state === "reconnecting") return Infinity;
    if (!this.#registered) {
      await this.#session.call("worker", { domain, queues, name }, { once: true });
      this.#registered = true;
      return 0;
    }
    const wait = this.#running.size > 0 || this.#workers.size > 1 ? BUSY_POLL_MS : 0;
    const request = { domain, queues, max, lease, wait };
    const asked = performance.now();
    const { jobs, retryIn } = await this.#session.call("pull", request, {
      once: true,
      extraTime: wait,
    });
    for (const job of jobs) this.#start(received(job));
    if (jobs.length > 0) return 0;
    return Math.min(retryIn ?? Infinity, wait ? asked + wait - performance.now() : IDLE_POLL_MS);
  }

  /** @param {import("./options.js").State} state */
  #onState(state) {
    this.#alarm.ring();
    if (state !== "connected") this.#registered = false;
  }

  /** @param {Job} job */
  #start(job) {
    const lease = new AbortController();
    const work = this.#perform(job, lease)
      .catch((error) => this.#options.onError(error, job))
      .finally(() => {
        this.#running.delete(lease);
        this.#alarm.ring();
      });
    this.#running.set(lease, work);
  }

  /**
   * @param {Job} job
   * @param {AbortController} lease
   */
  async #perform(job, lease) {
    const { receipt } = job;
    const release = this.#keep(job, lease);
    try {
      await this.#handler(job, { signal: lease.signal });
    } catch (error) {
      release();
      if (!lease.signal.aborted) {
        const delay = Math.max(Math.ceil(this.#options.retryDelay(job)), 0);
        await this.#client.fail({ receipt, delay, reason: reasonOf(error) });
      }
      throw error;
    }
    release();
    await this.#client.done({ receipt }); // Even after a lost lease: nobody may have taken it yet.
  }

  /**
   * Extends a lease every third of its term, and at once on a new connection. Aborts it when it may
   * be another's: a whole term has passed unconfirmed, or a lost connection's linger has. An
   * ordinary job waits its whole term for a node that has stopped, as it usually comes back.
   * @param {Job} job
   * @param {AbortController} lease
   * @returns {() => void} Stops that.
   */
  #keep(job, lease) {
    const session = this.#session;
    const term = this.#options.lease;
    const alarm = new Alarm();
    let isKept = true;
    let deadline = Infinity;
    /** @type {ReturnType<typeof setTimeout> | undefined} */
    let expiry;
    /** @param {number} time */
    const expireAt = (time) => {
      deadline = time;
      clearTimeout(expiry);
      const left = Math.min(time - performance.now(), MAX_TIMER_MS);
      expiry = setTimeout(() => lease.abort(leaseLost("it was not extended")), left);
    };
    const unwatch = session.watch((state) => {
      if (state === "connected") return alarm.ring();
      if (state === "closed") return lease.abort(leaseLost("the client was closed"));
      if (session.nodeStopped && !("bucket" in job)) return;
      expireAt(Math.min(deadline, performance.now() + session.sureLinger));
    });
    const renew = async () => {
      for (let pause = term / 3; ;) {
        await alarm.sleep(pause);
        if (!isKept || lease.signal.aborted) return;
        const asked = performance.now();
        try {
          await session.call("extend", { receipt: job.receipt, lease: term }, { once: true });
          if (isKept) expireAt(asked + term);
          pause = asked + term / 3 - performance.now();
        } catch (error) {
          if (isKept && !isTransient(error)) lease.abort(error);
          pause = Math.min(term / 10, CLAIM_PAUSE_MS);
        }
      }
    };
    expireAt(performance.now() + term);
    void renew();
    return () => {
      isKept = false;
      unwatch();
      alarm.ring();
      clearTimeout(expiry);
    };
  }
}

/** @param {string} why */
function leaseLost(why) {
  return new BlasterError(
    "stale_lease",
    `the lease is lost, as ${why}; another worker may take over`,
  );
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
