// What a subscription has seen, so that it can resume and the application sees each message once.
//
// Invariant: everything up to a log's position has been passed on. Initial values and dirty reads
// come outside the log's order, so they move no position and are remembered apart.

/**
 * @import { Position } from "./protocol.js"
 *
 * @typedef {Position & { op: string, domain: string, topic: string, mid?: string,
 *   initial?: boolean, dirty?: boolean, reset?: boolean, route?: string[] }} WireEvent
 */

const RECENT = 50_000;

export class Cursor {
  /** @type {Map<string, { seq: number, time?: number, domain?: string }>} */
  #positions;
  /**
   * For each log, the highest `seq` of its initial values, which come in that order.
   * @type {Map<string, number>}
   */
  #initials = new Map();
  /** The `mid`s seen. */
  #mids = new Recent();
  /** For each topic whose last value passed on was a dirty read: its entry node, `/`, its `mid`. */
  #dirtyTips = new Recent();
  #askedAt = 0;
  #started = false;
  #durable;
  #since;

  /** @param {{ after?: Position[], durable?: string, since?: number }} options */
  constructor({ after = [], durable, since }) {
    this.#since = since;
    this.#positions = new Map(after.map(({ log, seq, time }) => [log, { seq, time }]));
    this.#durable = Boolean(durable);
  }

  /** The node has taken the subscription: whatever comes later must be resumed. */
  start() {
    this.#started = true;
  }

  /** The fields of `subscribe` that say where to begin. */
  where() {
    const now = performance.now();
    if (!this.#started) this.#askedAt = now;
    const after = [...this.#positions].map(([log, { seq, time }]) => ({ log, seq, time }));
    return {
      after: after.length > 0 ? after : undefined,
      since: this.#started ? Math.ceil(now - this.#askedAt + (this.#since ?? 0)) : this.#since,
    };
  }

  /**
   * Takes note of an event, and returns what the application should see of it, if anything.
   * @param {WireEvent} event
   */
  admit(event) {
    this.#started = true;
    if (event.op === "gap") return event.reset ? this.#reset(event) : event;
    // A correction can carry a value from further on in the log, so it is no position.
    if (event.op === "correct") return this.#reconcile(event);
    const isNew = !event.log || (event.initial ? this.#noteInitial(event) : this.#advance(event));
    if (event.op === "progress" || !isNew) return undefined;
    return this.#reconcile(event);
  }

  /** @param {WireEvent} event */
  #advance({ log, seq, time, domain }) {
    let position = this.#positions.get(log);
    if (!position) this.#positions.set(log, (position = { seq: -1 }));
    const last = position.seq;
    position.domain = domain;
    if (seq > last) {
      position.seq = seq;
      position.time = time;
    }
    // `since` is not exact, so a resume can start among entries that came as initial values.
    if (this.#initials.size > 0 && seq <= (this.#initials.get(log) ?? -1)) return false;
    // Only a durable subscription goes back, to its last `ack`.
    return seq > last || !this.#durable;
  }

  /** @param {WireEvent} event */
  #noteInitial({ log, seq }) {
    const isNew = seq > (this.#initials.get(log) ?? -1);
    if (isNew) this.#initials.set(log, seq);
    return isNew;
  }

  /**
   * Passes on the repeat of a dirty read as a correction, unless the application holds it or a
   * value that the master ordered later. That is certain only of a dirty read that entered at the
   * same node: another node's may have been committed first, and is then not sent again.
   * @param {WireEvent} event
   */
  #reconcile(event) {
    const { op, mid, dirty } = event;
    if (!mid && this.#mids.empty) return event;
    const topic = JSON.stringify([event.domain, event.topic]);
    const entry = `${event.route?.[0]}/`;
    if (op === "message" && mid && this.#mids.get(mid) !== undefined) {
      if (dirty) return undefined;
      const tip = this.#dirtyTips.get(topic);
      const superseded = tip?.startsWith(entry);
      if (!superseded || tip === entry + mid) this.#dirtyTips.delete(topic);
      return superseded ? undefined : { ...event, op: "correct" };
    }
    if (mid) this.#mids.set(mid, "");
    if (mid && dirty) this.#dirtyTips.set(topic, entry + mid);
    else this.#dirtyTips.delete(topic);
    return event;
  }

  /**
   * The application is about to forget its values, so those that follow are no repeats.
   * With no `seq` the log is gone, and only the client still knows whose it was.
   * @param {WireEvent} gap
   */
  #reset(gap) {
    const domain = this.#positions.get(gap.log)?.domain ?? gap.domain;
    this.#positions.delete(gap.log);
    this.#initials.clear();
    this.#mids = new Recent();
    this.#dirtyTips = new Recent();
    return { ...gap, domain };
  }
}

/** A consumer group's member keeps no position: the master does, and may give out a lower `seq`. */
export class GroupCursor {
  #started = false;

  start() {
    this.#started = true;
  }

  where() {
    return this.#started ? { after: undefined, since: undefined } : {};
  }

  /** @param {WireEvent} event */
  admit(event) {
    return event.op === "progress" ? undefined : event;
  }
}

/** A map that holds at least the last RECENT keys set, and at most twice as many. */
class Recent {
  /** @type {Map<string, string>} */
  #young = new Map();
  /** @type {Map<string, string>} */
  #old = new Map();

  get empty() {
    return this.#young.size + this.#old.size === 0;
  }

  /** @param {string} key */
  get(key) {
    return this.#young.get(key) ?? this.#old.get(key);
  }

  /**
   * @param {string} key
   * @param {string} value
   */
  set(key, value) {
    if (this.#young.size === RECENT) [this.#old, this.#young] = [this.#young, new Map()];
    this.#young.set(key, value);
  }

  /** @param {string} key */
  delete(key) {
    this.#young.delete(key);
    this.#old.delete(key);
  }
}
