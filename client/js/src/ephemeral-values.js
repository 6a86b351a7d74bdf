// A client's ephemeral values. The master erases them once a lost connection's session has ended,
// so each is published again on the next connection.
//
// Invariant: a value is put back only when none of this client's writes to its topic is unanswered.
// So it is the last one that took effect, and never overwrites a newer.

import { orderingKey } from "./calls.js";
import { isClosed, isTransient } from "./errors.js";

/**
 * @import { Publish } from "./protocol.js"
 * @import { Session } from "./session.js"
 *
 * @typedef {object} Topic
 * @property {Publish} [value] As the wire wants it.
 * @property {number} expiry
 * @property {number} unanswered
 * @property {boolean} unclaimed The present connection may not own the value.
 */

const LEAST_SWEPT = 1024;

export class EphemeralValues {
  /** @type {Map<string, Topic>} */
  #topics = new Map();
  #sweepAt = LEAST_SWEPT;
  #session;

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
    session.holders.add(() => this.#topics.size > 0);
    session.watch((state) => {
      if (state === "closed") return this.#topics.clear();
      for (const [key, topic] of this.#topics) {
        topic.unclaimed = true;
        this.#settle(key, topic);
      }
    });
  }

  /**
   * Takes note of a write to a topic, and passes on its answer.
   * @template T
   * @param {string} key The topic's ordering key.
   * @param {Publish | undefined} value Undefined for `erase`.
   * @param {Promise<T>} answer
   */
  watch(key, value, answer) {
    if (!value?.ephemeral && !this.#topics.has(key)) return answer;
    if (this.#topics.size >= this.#sweepAt) this.#forgetExpired();
    const topic = this.#topics.get(key) ?? { expiry: Infinity, unanswered: 0, unclaimed: false };
    this.#topics.set(key, topic);
    topic.unanswered++;
    const kept = value?.ephemeral ? copyOf(value) : undefined;
    const expiry = performance.now() + (value?.ttl || Infinity);
    return answer
      .then((reply) => {
        Object.assign(topic, { value: kept, expiry });
        return reply;
      })
      .finally(() => {
        topic.unanswered--;
        this.#settle(key, topic);
      });
  }

  /**
   * An unconfirmed publish has replaced the value.
   * @param {Publish} request
   */
  forget(request) {
    if (this.#topics.size > 0) this.#topics.delete(orderingKey("topic", request, request.topic));
  }

  #forgetExpired() {
    const now = performance.now();
    for (const [key, { unanswered, expiry }] of this.#topics) {
      if (unanswered === 0 && expiry <= now) this.#topics.delete(key);
    }
    this.#sweepAt = 2 * this.#topics.size + LEAST_SWEPT;
  }

  /**
   * @param {string} key
   * @param {Topic} topic
   */
  #settle(key, topic) {
    if (topic.unanswered > 0 || this.#topics.get(key) !== topic) return;
    const left = Math.ceil(topic.expiry - performance.now());
    if (!topic.value || left <= 0) return void this.#topics.delete(key);
    if (!topic.unclaimed || this.#session.state !== "connected") return;
    topic.unclaimed = false;
    const value = { ...topic.value, ttl: topic.value.ttl && left };
    const dedupe = this.#session.nextDedupe(value.domain);
    const policy = { orderingKey: key, dedupe, extraTime: Infinity, isUpkeep: true };
    const answer = this.#session.call("publish", value, policy);
    const judged = answer.catch((error) => {
      if (!isTransient(error)) topic.value = undefined;
      if (!isTransient(error) && !isClosed(error)) this.#session.onError(error);
      topic.unclaimed = true;
      throw error;
    });
    this.watch(key, value, judged).catch(() => {});
  }
}

/**
 * The application may change its headers, or use its buffer again.
 * @param {Publish} value
 */
function copyOf({ data, headers, ...fields }) {
  const copy = data instanceof Uint8Array ? data.slice() : data;
  return { ...fields, data: copy, headers: headers && { ...headers } };
}
