// A connection to a cluster that outlives its sockets.

import { Calls, UPKEEP } from "./calls.js";
import { BlasterError, isTransient, positive } from "./errors.js";
import { checkedUrl, Socket } from "./socket.js";
import { Alarm, backoff, CLAIM_PAUSE_MS } from "./time.js";
import { Tokens } from "./tokens.js";
import { Unconfirmed } from "./unconfirmed.js";

/**
 * @import { Policy } from "./calls.js"
 * @import { ConnectOptions, State } from "./options.js"
 * @import { Hello, UnconfirmedPublish } from "./protocol.js"
 * @import { Platform } from "./socket.js"
 *
 * @typedef {(state: State, reason?: BlasterError) => void} StateListener
 */

const STABLE_MS = 5000; // A connection that lasted this long earns a prompt redial.
const PARTING_MS = 1000;
const MAX_PRODUCERS = 10_000;

export class Session {
  /** @type {State} */
  state = "reconnecting";
  /** @type {Hello} */
  hello = /** @type {any} */ (undefined); // Set by open().
  /**
   * Who gets the events that carry each `sub`.
   * @type {Map<string, (event: any) => void>}
   */
  subscribers = new Map();
  /**
   * Who gets the other events: `ready`, and messages from the inbox.
   * @type {Set<(event: any) => void>}
   */
  listeners = new Set();
  /**
   * Each says whether it has leases or ephemeral ids, which the next connection must claim.
   * @type {Set<() => boolean>}
   */
  holders = new Set();
  /** The last connection ended because its node stopped. */
  nodeStopped = false;
  /** The application has called `pull`. */
  pullsItself = false;

  /** @type {Set<StateListener>} */
  #watchers = new Set();
  /** @type {Socket | undefined} */
  #socket;
  /** @type {BlasterError | undefined} */
  #closedBy;
  #alarm = new Alarm();
  #urls;
  #options;
  #platform;
  #calls;
  #tokens;
  /**
   * By domain. A master keeps a producer's numbers as ranges, so those of one domain have no gaps.
   * @type {Map<string, { prefix: string, last: number }>}
   */
  #producers = new Map();
  #name;
  #linger;
  #names = 0;
  #subs = 0;
  #dials = 0;
  #failures = 0;

  /**
   * @param {string[]} urls
   * @param {ConnectOptions} options
   * @param {Platform} platform
   */
  constructor(urls, options, platform) {
    if (urls.length === 0) throw new BlasterError("bad_request", "give at least one node's URL");
    positive("timeout", options.timeout);
    positive("heartbeat", options.heartbeat);
    positive("maxPending", options.maxPending);
    this.#urls = urls.map((url) => checkedUrl(url, options));
    this.#options = options;
    this.#platform = platform;
    this.defer = platform.defer;
    this.handlers = platform.handlers;
    this.#calls = new Calls(options);
    this.timeout = this.#calls.timeout;
    const { onError = (error) => console.error("blaster:", error) } = options;
    /** Deferred, so that a listener that throws cannot upset the client. */
    this.onError = (/** @type {unknown} */ error) => queueMicrotask(() => onError(error));
    this.unconfirmed = new Unconfirmed(this.#calls, this.onError);
    const greet = (/** @type {string=} */ token) => this.call("hello", { token }, UPKEEP);
    this.#tokens = new Tokens(options.token, greet, this.onError);
    this.#name = this.#randomName();
    this.#linger = options.linger ?? 5000;
  }

  /** Tries each URL once. */
  async open() {
    const causes = [];
    while (causes.length < this.#urls.length) {
      const error = await this.#dial();
      if (!error) return;
      if (isLoginRefused(error)) throw error;
      causes.push(error.message);
    }
    const message = `no node answered; is blasterd running there? ${causes.join("; ")}`;
    throw new BlasterError("unavailable", message);
  }

  /** An ordering key that this client has not used. */
  uniqueName() {
    return (this.#names++).toString(36);
  }

  /** The `dedupe` key of the next write to a domain. */
  nextDedupe(domain = "") {
    let producer = this.#producers.get(domain);
    if (!producer) {
      if (this.#producers.size === MAX_PRODUCERS) this.#producers.clear();
      producer = { prefix: `~${this.#randomName()}~`, last: 0 };
      this.#producers.set(domain, producer);
    }
    return producer.prefix + ++producer.last;
  }

  /**
   * For how long after a connection's end its leases are sure to be kept. A master may have last
   * heard of the node a fifth of its grace before.
   */
  get sureLinger() {
    return Math.min(this.#linger, (this.hello.grace * 4) / 5);
  }

  /**
   * Whether anything has come from the node of late. Known only while a call is unanswered.
   * @param {number} ms
   */
  hasHeardWithin(ms) {
    return this.#calls.hasHeardWithin(ms);
  }

  /** Has the node give back what this connection holds as soon as it ends. */
  async stopLingering() {
    if (!this.#holdsAnything()) return;
    const alarm = new Alarm();
    void this.tryCall("hello", { linger: 0 }).then(() => alarm.ring());
    await alarm.sleep(PARTING_MS);
  }

  /** A `sub` that this client has not used. Every event carries it, so it is short. */
  newSub() {
    return (++this.#subs).toString(36);
  }

  /**
   * @param {string} op
   * @param {object | (() => object)} fields
   * @param {Policy} policy
   * @returns {Promise<any>}
   */
  call(op, fields, policy = {}) {
    return this.#closedBy ? Promise.reject(this.#closedBy) : this.#calls.make(op, fields, policy);
  }

  /**
   * For a request that need not succeed, and is of use only on the present connection.
   * @param {string} op
   * @param {object} fields
   */
  async tryCall(op, fields) {
    if (this.state === "connected") await this.call(op, fields, UPKEEP).catch(() => {});
  }

  /** Has the further requests of this turn leave together, the first included. */
  gather() {
    this.#socket?.gather();
  }

  /** @type {Calls["tell"]} */
  tell(op, fields) {
    if (this.#closedBy) throw this.#closedBy;
    this.#calls.tell(op, fields);
  }

  /** @param {UnconfirmedPublish} fields */
  publishUnconfirmed(fields) {
    if (this.#closedBy) throw this.#closedBy;
    return this.unconfirmed.publish(fields);
  }

  /**
   * Puts back something that a lost connection held, however long that takes.
   * @param {string} op
   * @param {object | (() => object)} fields
   * @param {() => boolean} isWanted Asked before each further try.
   */
  async restore(op, fields, isWanted) {
    for (let failures = 0; isWanted(); failures++) {
      try {
        return await this.call(op, fields, { extraTime: Infinity, isUpkeep: true });
      } catch (error) {
        if (!isTransient(error)) throw error;
        await new Alarm().sleep(this.#pause(failures));
      }
    }
  }

  /**
   * @param {StateListener} watcher
   * @returns {() => void} Stops the watching.
   */
  watch(watcher) {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  /**
   * Waits for something, but no longer than the connection lasts.
   * @param {Promise<unknown>} promise Must not reject.
   */
  async whileConnected(promise) {
    if (this.state !== "connected") return;
    let unwatch = () => {};
    await Promise.race([promise, new Promise((resolve) => (unwatch = this.watch(resolve)))]);
    unwatch();
  }

  /** Resolves when every write is answered or read, or the connection is down. */
  written() {
    return this.whileConnected(Promise.all([this.unconfirmed.settled(), this.#calls.written()]));
  }

  /** @param {BlasterError} reason */
  close(reason) {
    if (this.#closedBy) return;
    this.#closedBy = reason;
    this.#socket?.close();
    this.#tokens.stop();
    this.#alarm.ring();
    this.unconfirmed.disconnected(reason);
    this.#calls.failAll(reason);
    this.#enter("closed", reason);
  }

  #randomName() {
    return btoa(String.fromCharCode(...this.#platform.randomBytes(12)));
  }

  #holdsAnything() {
    return [...this.holders].some((holds) => holds());
  }

  /** @param {number} failures */
  #pause(failures) {
    const longest = this.#holdsAnything() ? CLAIM_PAUSE_MS * (0.5 + Math.random()) : Infinity;
    return Math.min(backoff(failures), longest);
  }

  /**
   * Tries the first URL, and puts it last.
   * @returns {Promise<BlasterError | undefined>}
   */
  async #dial() {
    const url = /** @type {string} */ (this.#urls.shift());
    this.#urls.push(url);
    const token = await this.#tokens.fresh().catch((/** @type {BlasterError} */ error) => error);
    if (token instanceof BlasterError) return token;
    if (this.#closedBy) return this.#closedBy;
    const socket = new Socket(this.#platform, url, this.#options.tls);
    this.#socket = socket;
    return new Promise((resolve) => {
      const adopt = (/** @type {Hello} */ hello) => resolve(this.#adopt(socket, hello));
      const options = {
        ...this.#options,
        token,
        session: this.#name,
        linger: this.#linger,
        seq: ++this.#dials,
      };
      socket.login(options, adopt, resolve);
    });
  }

  /**
   * @param {Socket} socket
   * @param {Hello} hello
   * @returns {undefined}
   */
  #adopt(socket, hello) {
    const since = performance.now();
    this.hello = hello;
    socket.onFrame = (frame) => this.#route(frame);
    socket.onEnd = (reason) => {
      if (this.#closedBy) return;
      this.#tokens.stop();
      if (performance.now() - since > STABLE_MS) this.#failures = 0;
      this.nodeStopped = socket.wentAway;
      this.unconfirmed.disconnected(reason);
      this.#calls.disconnected(reason);
      this.#enter("reconnecting", reason);
      void this.#reconnect();
    };
    this.#tokens.keepFresh(hello.expiresIn);
    this.#calls.connected(
      (request) => socket.send(request),
      () => socket.received,
    );
    this.#enter("connected");
  }

  async #reconnect() {
    for (;;) {
      await this.#alarm.sleep(this.#pause(Math.floor(this.#failures++ / this.#urls.length)));
      if (this.#closedBy) return;
      const error = await this.#dial();
      if (!error) return;
      if (isLoginRefused(error)) return this.close(error);
      this.#calls.disconnected(error);
    }
  }

  /** @param {any} frame */
  #route(frame) {
    if (frame.id !== undefined) this.#calls.answer(frame);
    else if (frame.sub) this.subscribers.get(frame.sub)?.(frame);
    else this.#routeUnaddressed(frame);
  }

  /** @param {any} frame */
  #routeUnaddressed(frame) {
    if (frame.op === "error" && !frame.domain && !frame.queue) this.unconfirmed.refused(frame);
    for (const listener of this.listeners) listener(frame);
  }

  /**
   * @param {State} state
   * @param {BlasterError} [reason]
   */
  #enter(state, reason) {
    this.state = state;
    for (const watcher of [...this.#watchers]) watcher(state, reason);
  }
}

/**
 * Trying again, there or at another node, would only count as another wrong password.
 * @param {BlasterError} error
 */
function isLoginRefused(error) {
  return ["unauthenticated", "forbidden", "bad_request"].includes(error.code);
}
