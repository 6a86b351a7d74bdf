import { orderingKey } from "./calls.js";
import { EphemeralIds } from "./ephemeral-ids.js";
import { EphemeralValues } from "./ephemeral-values.js";
import { BlasterError } from "./errors.js";
import { Inbox } from "./inbox.js";
import { Leases } from "./leases.js";
import { received, sendable } from "./payload.js";
import { Session } from "./session.js";
import { loadPlatform } from "./socket.js";
import { Subscription } from "./subscription.js";
import { Worker } from "./worker.js";

/**
 * @import * as P from "./protocol.js"
 * @import { ConnectOptions, Handler, LoopOptions, State, SubscribeOptions, WorkOptions } from "./options.js"
 * @import { Stream } from "./stream.js"
 */

// For ops that a repeat could undo or misreport: they fail with `timeout` if the connection drops.
const ONCE = { once: true };

/**
 * Connects to the first of the nodes that answers, and from then on reconnects by itself.
 * @param {string | string[]} [urls] A list, or one string with commas between them.
 * @param {ConnectOptions} [options]
 */
export async function connect(urls = "ws://127.0.0.1:3412", options = {}) {
  const list = Array.isArray(urls) ? urls : String(urls).split(",");
  const session = new Session(list, options, await loadPlatform());
  await session.open();
  return new Client(session);
}

/** One method for each op, taking the op's fields and resolving to its results. */
export class Client {
  /** @type {Set<Worker>} */
  #workers = new Set();
  /** @type {Inbox | undefined} */
  #inbox;
  /** @type {Promise<void> | undefined} */
  #closed;
  #session;
  #ids;
  #values;
  #leases;

  /**
   * Use `connect`.
   * @param {Session} session
   */
  constructor(session) {
    this.#session = session;
    this.#ids = new EphemeralIds(session);
    this.#values = new EphemeralValues(session);
    this.#leases = new Leases(session);
  }

  /** What the latest node said of itself: its name, version and limits. */
  get hello() {
    return this.#session.hello;
  }

  get state() {
    return this.#session.state;
  }

  /**
   * @param {(state: State, reason?: BlasterError) => void} listener
   * @returns {() => void} Removes the listener.
   */
  onState(listener) {
    // Deferred, so that a listener that throws cannot upset the client.
    return this.#session.watch((state, reason) => queueMicrotask(() => listener(state, reason)));
  }

  /**
   * Stops the workers as their `stop` does, waits for unanswered writes while connected, and ends
   * all loops.
   */
  close() {
    return Worker.awaitEnd(this.#workers, (this.#closed ??= this.#close()));
  }

  async #close() {
    const stopped = Promise.allSettled(
      [...this.#workers].flatMap((it) => [it.stop(), it.finished]),
    );
    await this.#session.whileConnected(stopped);
    await this.#session.written();
    await this.#session.stopLingering();
    this.#session.close(new BlasterError("closed", "the client was closed; connect again"));
    await stopped;
  }

  async ping() {
    await this.#session.call("ping", {});
  }

  /** @returns {Promise<P.Status>} */
  status() {
    return this.#session.call("status", {});
  }

  /**
   * @template {keyof P.Items} Kind
   * @param {P.InDomain & P.Paging & { kind: Kind }} request
   * @returns {Promise<P.Partitioned & { items: P.Items[Kind][], next?: string }>}
   */
  list(request) {
    return this.#session.call("list", request);
  }

  /**
   * @param {(P.InQueue | P.InRegistry) & { force?: boolean }} request
   * @returns {Promise<{ removed?: number }>} For an outbox, how many writes it held.
   */
  async delete(request) {
    const reply = await this.#session.call("delete", request, ONCE);
    this.#ids.forget(request);
    return reply;
  }

  /** @param {{ connection: string } | { session: string, user?: string }} request From `list`. */
  async disconnect(request) {
    await this.#session.call("disconnect", request, ONCE);
  }

  // Topics

  /**
   * An ephemeral value is published again after each reconnect.
   * @param {P.Publish} request
   * @returns {Promise<P.Published>}
   */
  async publish(request) {
    const key = orderingKey("topic", request, request.topic);
    const value = this.#withPayload(request);
    return this.#values.watch(key, value, this.#write("publish", value, key));
  }

  /**
   * Publishes to memory, at most once and with no answer. Resolves when there is room for another.
   * @param {P.UnconfirmedPublish} request
   * @returns {Promise<void>}
   */
  publishUnconfirmed(request) {
    try {
      const { op, id, persistent, dedupe, ephemeral } = /** @type {any} */ (request);
      if (op !== undefined || id !== undefined || persistent || dedupe || ephemeral) {
        throw new BlasterError(
          "bad_request",
          "an unconfirmed publish takes no op, id, ephemeral, persistent or dedupe; use publish",
        );
      }
      const room = this.#session.publishUnconfirmed(this.#withPayload(request));
      this.#values.forget(request);
      return room;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Resolves once the node has read all unconfirmed publishes so far. Rejects if any since the last
   * flush was refused, or may have been lost.
   */
  flush() {
    return this.#session.unconfirmed.flush();
  }

  /** @param {SubscribeOptions} [options] */
  subscribe(options = {}) {
    return Subscription.open(this.#session, options);
  }

  /**
   * Deletes a durable subscription's position, or a durable group.
   * @param {P.InDomain & ({ durable: string, user?: string } | { group: string })} request
   */
  async unsubscribe(request) {
    await this.#session.call("unsubscribe", { domain: "", ...request }, ONCE);
  }

  /**
   * @param {P.Selection & P.Paging & { history?: number }} [request]
   * @returns {Promise<P.Values>}
   */
  async get(request = {}) {
    const reply = await this.#session.call("get", request);
    return { ...reply, messages: reply.messages.map(received) };
  }

  /**
   * Every page of `get`, value by value.
   * @param {P.Selection & P.Paging & { history?: number }} [request]
   */
  async *values(request = {}) {
    let page = request.page;
    do {
      const reply = await this.get({ ...request, page });
      yield* reply.messages;
      page = reply.next;
    } while (page);
  }

  /**
   * @param {P.InDomain & { topic: string }} request
   * @returns {Promise<{ erased: number }>}
   */
  async erase(request) {
    const key = orderingKey("topic", request, request.topic);
    const erased = this.#session.call("erase", request, { ...ONCE, orderingKey: key });
    return this.#values.watch(key, undefined, erased);
  }

  /**
   * Asks the topic's subscribers, once, and resolves to the first answer.
   * @param {P.InDomain & P.Content & { topic: string, wait?: number }} request
   * @returns {Promise<P.Answer>}
   */
  async request(request) {
    const policy = { ...ONCE, extraTime: request.wait };
    return received(await this.#session.call("request", this.#withPayload(request), policy));
  }

  /**
   * Answers a request, and does not wait. An answer that is not the first, or is late, is dropped.
   * @param {P.Content & { to: string }} request `to` is the message's `replyTo`.
   */
  async reply(request) {
    if (!request.to) throw new BlasterError("bad_request", "reply needs a `replyTo` as its `to`");
    this.#session.tell("reply", this.#withPayload(request));
  }

  /**
   * @param {Omit<P.Publish, "latest" | "ephemeral"> & { to: string }} request
   * @returns {Promise<P.Written>}
   */
  async send(request) {
    const key = orderingKey("inbox", request, request.to);
    return this.#write("send", this.#withPayload(request), key);
  }

  /**
   * What is sent to this user. Each message comes again until its receipt is given to `done`.
   * A call with another domain adds that domain's inbox to the same stream.
   * @param {P.InDomain & { lease?: number }} [request]
   * @returns {Promise<Stream<P.InboxMessage>>}
   */
  async inbox(request = {}) {
    if (!this.#inbox || this.#inbox.finished) this.#inbox = new Inbox(this.#session);
    const inbox = this.#inbox;
    await inbox.receive(request);
    return inbox;
  }

  // Queues

  /**
   * @param {P.Enqueue} request
   * @returns {Promise<P.Written & { job: string }>}
   */
  async enqueue(request) {
    const key = orderingKey("queue", request, request.queue);
    return this.#write("enqueue", this.#withPayload(request), key);
  }

  /** @param {P.InQueue & P.Content & { job: string, priority?: number, delay?: number }} request */
  async modify(request) {
    await this.#session.call("modify", sendable(request, this.hello.limits.messageBytes), ONCE);
  }

  /** @param {P.InQueue & { job: string }} request */
  async cancel(request) {
    await this.#session.call("cancel", request, ONCE);
  }

  /**
   * Calls `handler` with each job until the worker is stopped.
   * @param {WorkOptions} options
   * @param {Handler} handler
   */
  work(options, handler) {
    return new Worker(this.#session, this.#workers, options, handler);
  }

  /**
   * @param {P.Queues & { max?: number, wait?: number, lease?: number }} request
   * @returns {Promise<{ jobs: P.Job[], retryIn?: number }>}
   */
  async pull(request) {
    if (!this.#session.pullsItself) Worker.wake(this.#workers);
    this.#session.pullsItself = true;
    const reply = await this.#session.call("pull", request, { extraTime: request.wait });
    for (const job of reply.jobs) this.#leases.hold(job.receipt, request.lease);
    return withJobs(reply);
  }

  /** @param {({ receipt: string } | { receipts: string[] }) & P.Content} request */
  async done(request) {
    const fields = sendable(request, this.hello.limits.messageBytes);
    await this.#session.call("done", fields, { orderingKey: this.#session.uniqueName() });
    this.#leases.ended(request);
  }

  /** @param {P.Fail} request */
  async fail(request) {
    await this.#session.call("fail", request, { ...ONCE, orderingKey: this.#session.uniqueName() });
    this.#leases.ended(request);
  }

  /** @param {{ receipt: string, lease?: number, progress?: P.Progress }} request */
  async extend(request) {
    await this.#session.call("extend", request);
    this.#leases.extended(request);
  }

  /**
   * @param {P.InQueue} request
   * @returns {Promise<P.Stats>}
   */
  stats(request) {
    return this.#session.call("stats", request);
  }

  /**
   * @param {P.InQueue & P.Paging & { job?: string, state?: P.JobState }} request
   * @returns {Promise<P.Partitioned & { jobs: P.StoredJob[], next?: string }>}
   */
  async peek(request) {
    return withJobs(await this.#session.call("peek", request));
  }

  /**
   * @param {P.InQueue & { job?: string }} request
   * @returns {Promise<{ retried: number }>}
   */
  retry(request) {
    return this.#session.call("retry", request, ONCE);
  }

  /**
   * @param {P.InQueue & Partial<P.QueueSettings>} request
   * @returns {Promise<P.QueueSettings>}
   */
  configure(request) {
    return this.#session.call("configure", request);
  }

  /**
   * @param {P.InQueue & { job: string, wait?: number }} request
   * @returns {Promise<P.JobResult>}
   */
  async result(request) {
    return received(await this.#session.call("result", request, { extraTime: request.wait }));
  }

  /**
   * @param {P.InQueue & { state: P.JobState }} request
   * @returns {Promise<{ removed: number }>}
   */
  purge(request) {
    return this.#session.call("purge", request, ONCE);
  }

  /**
   * @param {P.Schedule} request
   * @returns {Promise<{ at: number }>} The time of its next job.
   */
  async schedule(request) {
    return this.#session.call("schedule", this.#withPayload(request));
  }

  /**
   * @param {P.InDomain & { name: string }} request
   * @returns {Promise<{ removed: number }>}
   */
  unschedule(request) {
    return this.#session.call("unschedule", request, ONCE);
  }

  // Buckets and elections

  /** @param {P.Buckets} request */
  async buckets(request) {
    await this.#session.call("buckets", request);
  }

  /**
   * Declares the buckets, then calls `handler` with each one it gets, iteration after iteration.
   * @param {P.Buckets & LoopOptions} options
   * @param {Handler<P.Bucket>} handler
   */
  async workBuckets({ count, period, replace, ...options }, handler) {
    await this.buckets({ domain: options.domain, queue: options.queue, count, period, replace });
    return this.work(options, /** @type {Handler} */ (handler));
  }

  /**
   * A leadership ends if its connection stays broken for `linger`: watch `onState`.
   * @param {P.Elect} request
   * @returns {Promise<P.Election>}
   */
  async elect(request) {
    const reply = await this.#session.call("elect", request, { extraTime: request.wait });
    if (reply.receipt) this.#leases.hold(reply.receipt, request.lease);
    return reply;
  }

  // Registries

  /**
   * Ephemeral ids are registered again after each reconnect.
   * @param {P.Register} request
   * @returns {Promise<{ added: number }>}
   */
  async register(request) {
    const reply = await this.#session.call("register", request, ONCE);
    this.#ids.registered(request);
    return reply;
  }

  /**
   * @param {P.Unregister} request
   * @returns {Promise<{ removed: number }>}
   */
  async unregister(request) {
    this.#ids.forget(request); // Or a reconnect that comes first would put them back.
    const reply = await this.#session.call("unregister", request, ONCE);
    this.#ids.forget(request); // Also those of a `register` that was still unanswered.
    return reply;
  }

  /**
   * @param {P.InRegistry & P.Paging & { where: P.Where }} request
   * @returns {Promise<{ ids: string[], next?: string }>}
   */
  query(request) {
    return this.#session.call("query", request);
  }

  /**
   * How many ids `query` would find.
   * @param {P.InRegistry & { where: P.Where }} request
   * @returns {Promise<number>}
   */
  async count(request) {
    return (await this.#session.call("query", { ...request, count: true })).count;
  }

  /**
   * @param {string} op
   * @param {P.InDomain & { dedupe?: string }} request As the wire wants it.
   * @param {string} key For ordering.
   */
  #write(op, request, key) {
    const dedupe = request.dedupe || this.#session.nextDedupe(request.domain);
    return this.#session.call(op, request, { orderingKey: key, dedupe });
  }

  /**
   * @template {P.Content} T
   * @param {T} request
   */
  #withPayload(request) {
    const whole =
      request.data === undefined || request.data === null ? { ...request, data: "" } : request;
    return sendable(whole, this.hello.limits.messageBytes);
  }
}

/** @param {any} reply */
function withJobs(reply) {
  return { ...reply, jobs: reply.jobs.map(received) };
}
