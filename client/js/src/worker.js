// The worker loop. It pulls only as many jobs as it has free slots, so it never holds a job that it
// is not running. With a slot free it waits for `ready`. While a connection holds a job, a node sends
// that only for the queues that have been pulled in vain since the connection last got one.

import { BlasterError, GiveUp, isClosed, isTransient, positive, Snooze } from "./errors.js";
import { Finisher } from "./finisher.js";
import { KeptLease } from "./kept-lease.js";
import { received } from "./payload.js";
import { Alarm, backoff } from "./time.js";

/**
 * @import { Handler, WorkOptions } from "./options.js"
 * @import { Job } from "./protocol.js"
 * @import { Session } from "./session.js"
 */

const IDLE_POLL_MS = 900_000; // `ready` wakes a worker; polls cost on a metered line.
const SHARED_POLL_MS = 5000; // The application's own pulls keep `ready` away.
const BUSY_WAIT_MS = 1000; // Brief, as a pull cannot be taken back when stopping.
const MAX_PULL = 1000;
const MAX_REASON_CHARS = 4000;

export class Worker {
  /**
   * Resolves once the worker has stopped and its jobs are reported. Rejects if it cannot go on,
   * as when it lacks the right to pull.
   * @type {Promise<void>}
   */
  finished;

  /** Jobs in hand, or whose report has no answer yet. */
  #unreported = 0;
  /** Handlers that have not ended. */
  #busy = 0;
  #alarm = new Alarm();
  #willRing = false; // Slots were freed in this turn. The pull for them waits for its reports.
  #hadJobs = false; // In the last pull.
  #stopping = false;
  #registered = false;
  #session;
  #finisher;
  #workers;
  #handler;
  #options;

  /**
   * @param {Session} session
   * @param {Set<Worker>} workers The client's workers, which this one is among until it has finished.
   * @param {WorkOptions} options
   * @param {Handler} handler
   */
  constructor(session, workers, options, handler) {
    if (typeof handler !== "function") {
      throw new BlasterError("bad_request", "a worker needs a function to call with each job");
    }
    this.#session = session;
    this.#finisher = new Finisher(session);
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
   * Waits for something that follows the workers' running handlers. The caller may be one of them.
   * @param {Iterable<Worker>} workers
   * @param {Promise<void>} end
   */
  static awaitEnd(workers, end) {
    const busy = [...workers].find((worker) => worker.#busy > 0);
    return busy && busy.#session.handlers.isCallerOne() ? Promise.resolve() : end;
  }

  /**
   * Takes no more jobs, and resolves when the running ones are finished and reported. In a job's
   * handler it resolves at once. A browser cannot tell, so there a handler must not await it.
   */
  stop() {
    this.#stopping = true;
    this.#alarm.ring();
    return Worker.awaitEnd([this], this.finished);
  }

  async #run() {
    const listener = (/** @type {any} */ event) => {
      if (this.#options.queues.includes(event.queue)) this.#alarm.ring();
    };
    this.#session.listeners.add(listener);
    const unwatch = this.#session.watch((state) => this.#onState(state));
    const holds = () => this.#unreported > 0;
    this.#session.holders.add(holds);
    try {
      await this.#loop();
    } finally {
      this.#session.listeners.delete(listener);
      await this.#unregister();
      while (this.#unreported > 0) await this.#alarm.sleep(Infinity);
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
    if (queues.length > 0) await this.#session.tryCall("worker", { domain, queues, stop: true });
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
    if (max === 0 || this.#willRing || this.#session.state === "reconnecting") return Infinity;
    if (!this.#registered) {
      await this.#session.call("worker", { domain, queues, name }, { once: true });
      this.#registered = true;
      return 0;
    }
    // More jobs are likely to follow. But a waiting pull keeps `ready` from the other workers.
    const wait = this.#hadJobs && this.#busy > 0 && this.#workers.size === 1 ? BUSY_WAIT_MS : 0;
    const request = { domain, queues, max, lease, wait };
    const asked = performance.now();
    const { jobs, retryIn } = await this.#session.call("pull", request, {
      once: true,
      extraTime: wait,
    });
    this.#hadJobs = jobs.length > 0;
    if (this.#hadJobs && this.#workers.size > 1) Worker.wake(this.#workers);
    this.#start(jobs.map(received), asked);
    if (this.#hadJobs) return 0;
    const idle = this.#session.pullsItself ? SHARED_POLL_MS : IDLE_POLL_MS;
    return Math.min(retryIn ?? Infinity, idle);
  }

  /** @param {import("./options.js").State} state */
  #onState(state) {
    this.#alarm.ring();
    if (state !== "connected") this.#registered = false;
  }

  /**
   * @param {Job[]} jobs
   * @param {number} pulledAt
   */
  #start(jobs, pulledAt) {
    const now = performance.now();
    const leases = jobs.map((job) => {
      const lease = new KeptLease(this.#session, job, this.#options.lease, pulledAt, now);
      void this.#perform(job, lease);
      return lease;
    });
    this.#session.defer(() => leases.forEach((lease) => lease.keep()));
  }

  /**
   * @param {Job} job
   * @param {KeptLease} lease
   */
  async #perform(job, lease) {
    const handler = this.#handler;
    const run = { isRunning: true };
    let report;
    this.#busy++;
    this.#unreported++;
    try {
      const value = await this.#session.handlers.call(run, () => handler(job, lease.context));
      // Even after a lost lease: nobody may have taken it yet.
      report = this.#finisher.done(job.receipt, value);
    } catch (error) {
      report = this.#fail(job, error, lease.isLost);
    }
    run.isRunning = false;
    lease.release();
    this.#freeSlot();
    report.then(this.#onReported, (error) => {
      this.#onReported();
      this.#options.onError(error, job);
    });
  }

  #onReported = () => {
    this.#unreported--;
    this.#alarm.ring();
  };

  /** As soon as the handler has ended, so that the next pull leaves with the turn's reports. */
  #freeSlot() {
    this.#busy--;
    if (this.#willRing) return;
    this.#willRing = true;
    this.#session.defer(() => {
      this.#willRing = false;
      this.#alarm.ring();
    });
  }

  /**
   * @param {Job} job
   * @param {unknown} error
   * @param {boolean} isLost
   */
  async #fail(job, error, isLost) {
    if (!isLost) await this.#finisher.fail(this.#failure(job, error));
    if (!(error instanceof Snooze)) throw error;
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
