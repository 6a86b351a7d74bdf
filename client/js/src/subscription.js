// A browser cannot stop reading a socket, and doing so would hold up replies too. So when the
// application falls behind, the subscription is taken off the node, and resumed from its cursor
// once half the buffer is read: the backlog stays in the node's log.

import { Cursor, GroupCursor } from "./cursor.js";
import { BlasterError, isClosed, isTransient, positive } from "./errors.js";
import { received } from "./payload.js";
import { Stream } from "./stream.js";
import { Alarm, CLAIM_PAUSE_MS } from "./time.js";

/**
 * @import { State, SubscribeOptions } from "./options.js"
 * @import { Position, TopicEvent } from "./protocol.js"
 * @import { Session } from "./session.js"
 */

const BUFFER_CHARS = 64 * 2 ** 20;
const USUAL_MAX = 1000;

/** @extends {Stream<TopicEvent>} */
export class Subscription extends Stream {
  /**
   * Its `sub` at the node. Each `subscribe` has a new one, so that an earlier one's events are ignored.
   * @type {string | undefined}
   */
  #name;
  #subscribed = false;
  /** @type {Map<string, number>} */
  #unsentAcks = new Map();
  /**
   * In a durable group, the `sub` under which each event came. Only that one can acknowledge it.
   * @type {WeakMap<object, string> | undefined}
   */
  #deliveredTo;
  #unwatch = () => {};
  #session;
  #fields;
  #cursor;
  #buffer;

  /**
   * @param {Session} session
   * @param {SubscribeOptions} options
   */
  static async open(session, options) {
    const subscription = new Subscription(session, options);
    await subscription.#open();
    return subscription;
  }

  /**
   * @private
   * @param {Session} session
   * @param {SubscribeOptions} options
   */
  constructor(session, { buffer = 10_000, ...fields }) {
    super();
    this.#session = session;
    this.#fields = fields;
    this.#buffer = positive("buffer", buffer);
    this.#cursor = fields.group ? new GroupCursor() : new Cursor(fields);
    if (!fields.group || !fields.durable) return;
    this.#deliveredTo = new WeakMap();
    this.#buffer += fields.max ?? USUAL_MAX;
  }

  /**
   * Tells the master that a durable subscription has handled everything up to this event. While
   * the subscription is off the node, this is noted and sent on its return. In a group it has no
   * effect then, as the event is given out again.
   * @param {TopicEvent | Position} event
   */
  async ack(event) {
    if (!this.#fields.durable) {
      throw new BlasterError("bad_request", "ack needs a subscription made with `durable`");
    }
    const { log, seq, initial } = /** @type {Partial<Position> & { initial?: boolean }} */ (event);
    const isNoPosition = initial || ("op" in event && ["gap", "correct"].includes(event.op));
    if (!log || seq === undefined || isNoPosition) return;
    if (this.#deliveredTo) {
      const sub = this.#deliveredTo.get(event) ?? this.#name;
      return sub && sub === this.#name ? this.#sendAck(sub, log, seq) : undefined;
    }
    this.#unsentAcks.set(log, Math.max(seq, this.#unsentAcks.get(log) ?? 0));
    if (this.#subscribed) await this.#sendAcks();
  }

  /**
   * Ends the loop. With `drop`, also deletes a durable subscription's position.
   * @override
   * @param {{ drop?: boolean }} [options]
   */
  async close({ drop = false } = {}) {
    void super.close();
    this.#unwatch();
    const owesAcks = this.#unsentAcks.size > 0 && this.#session.state === "connected";
    if (!drop && !owesAcks) return this.#withdraw();
    if (!this.#subscribed) {
      await this.#withdraw();
      await this.#session.call("subscribe", this.#request());
    }
    await this.#sendAcks();
    const request = { sub: this.#forget(), drop };
    await this.#session.call("unsubscribe", request, { once: true, isUpkeep: true });
  }

  /**
   * @protected
   * @override
   */
  onRead() {
    if (this.#name || this.finished || this.holds(this.#buffer / 2, BUFFER_CHARS / 2)) return;
    this.#resume();
  }

  async #open() {
    this.#unwatch = this.#session.watch((state, reason) => this.#onState(state, reason));
    try {
      await this.#subscribe(0);
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  #resume() {
    const { group, durable, domain = "" } = this.#fields;
    if (group && !durable) this.push({ op: "gap", domain }, 0); // Nothing kept its place.
    this.#subscribe(Infinity).catch((error) => this.#end(error));
  }

  /**
   * Tries until the node takes it, or it is withdrawn.
   * @param {number} extraTime Beyond the client's timeout.
   */
  async #subscribe(extraTime) {
    const deadline = performance.now() + this.#session.timeout + extraTime;
    for (;;) {
      const request = this.#request();
      const name = /** @type {string} */ (this.#name);
      try {
        await this.#session.call("subscribe", request, {
          extraTime,
          isUpkeep: extraTime === Infinity,
        });
        return this.#onSubscribed(name);
      } catch (error) {
        if (name !== this.#name && !isClosed(error)) return;
        if (!isTransient(error) || performance.now() >= deadline) throw error;
      }
      this.#session.subscribers.delete(name);
      void this.#unsubscribe(name); // After `timeout`, the node may have it.
      await new Alarm().sleep(CLAIM_PAUSE_MS);
      if (name !== this.#name) return;
    }
  }

  /** Takes a new name, and returns what makes the request for whichever connection carries it. */
  #request() {
    const sub = this.#session.newSub();
    this.#name = sub;
    this.#session.subscribers.set(sub, (event) => this.#onEvent(event));
    return () => ({ ...this.#fields, ...this.#cursor.where(), sub, progress: true });
  }

  /** @param {string | undefined} name */
  #onSubscribed(name) {
    this.#cursor.start();
    if (name !== this.#name) return void this.#unsubscribe(name);
    this.#subscribed = true;
    this.#sendAcks().catch(() => {}); // What is left goes with the next `ack`, or `close`.
  }

  /** @param {any} frame */
  #onEvent(frame) {
    if (frame.op === "error") return this.#onError(frame);
    const event = /** @type {any} */ (this.#cursor.admit(frame));
    if (!event || this.finished) return;
    const hasPayload = event.op === "message" || event.op === "correct";
    const { sub } = frame;
    if (!hasPayload) delete event.sub;
    const size = (event.data ?? event.data64 ?? "").length + (event.meta?.length ?? 0);
    const item = hasPayload ? received(event) : event;
    this.#deliveredTo?.set(item, sub);
    this.push(item, size);
    if (this.#deliveredTo && event.log) return; // The master bounds those, but not requests.
    if (sub === this.#name && this.holds(this.#buffer, BUFFER_CHARS)) this.#overflow();
  }

  /** @param {{ sub: string, code: any, message: string }} frame */
  #onError({ sub, code, message }) {
    const error = new BlasterError(code, message);
    if (sub !== this.#name) return;
    if (!isTransient(error)) return this.#end(error);
    this.#forget();
    setTimeout(() => this.onRead(), CLAIM_PAUSE_MS);
  }

  #overflow() {
    void this.#withdraw();
    this.onRead(); // A durable group's buffer is empty now.
  }

  /**
   * @param {State} state
   * @param {BlasterError} [reason]
   */
  #onState(state, reason) {
    if (state === "closed") return this.#end(reason);
    // A `subscribe` that has no answer yet goes to the next connection by itself.
    if (state !== "reconnecting" || !this.#subscribed) return;
    this.#forget();
    this.#resume();
  }

  async #sendAcks() {
    const sub = this.#name;
    // All at once, so that a master that is out of reach does not keep back the others' acks.
    await Promise.all([...this.#unsentAcks].map(([log, seq]) => this.#sendAck(sub, log, seq)));
  }

  /**
   * A position that the master does not know is from a history that it has lost, as a `gap` says.
   * @param {string | undefined} sub
   * @param {string} log
   * @param {number} seq
   */
  async #sendAck(sub, log, seq) {
    try {
      await this.#session.call("ack", { sub, log, seq }, { once: true });
    } catch (error) {
      if (sub !== this.#name) return;
      if (!(error instanceof BlasterError) || error.code !== "bad_request") throw error;
    }
    if (this.#unsentAcks.get(log) === seq) this.#unsentAcks.delete(log);
  }

  /** One whose `subscribe` is under way is taken off when that is answered. */
  async #withdraw() {
    const wasSubscribed = this.#subscribed;
    const name = this.#forget();
    if (!wasSubscribed || !name) return;
    // What a plain group has sent to this member goes to no other, so that is still taken.
    const { subscribers } = this.#session;
    const { group, durable } = this.#fields;
    if (group && !durable) subscribers.set(name, (event) => this.#onEvent(event));
    await this.#unsubscribe(name);
    subscribers.delete(name);
  }

  /** @param {string | undefined} sub */
  #unsubscribe(sub) {
    return this.#session.tryCall("unsubscribe", { sub });
  }

  #forget() {
    const name = this.#name;
    if (name) this.#session.subscribers.delete(name);
    this.#name = undefined;
    this.#subscribed = false;
    if (this.#deliveredTo) this.discard((event) => event.op === "gap"); // The rest goes to others.
    return name;
  }

  /** @param {unknown} error */
  #end(error) {
    this.#unwatch();
    void this.#withdraw();
    this.finish(error);
  }
}
