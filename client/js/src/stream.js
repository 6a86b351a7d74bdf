import { isClosed } from "./errors.js";

const COMPACT_AFTER = 1024;

/**
 * Events waiting for the application, read with `for await`. Leaving the loop closes the stream.
 * @template T
 */
export class Stream {
  /** @type {(T | undefined)[]} */
  #unread = [];
  /** @type {number[]} */
  #sizes = [];
  #head = 0;
  #size = 0;
  /** @type {(() => void)[]} */
  #readers = [];
  /** @type {{ error?: unknown } | undefined} */
  #end;

  /** @returns {Promise<IteratorResult<T, undefined>>} */
  async next() {
    while (this.#count === 0 && !this.#end) {
      await new Promise((resolve) => this.#readers.push(() => resolve(undefined)));
    }
    if (this.#count > 0) return { done: false, value: this.#take() };
    const error = this.#end?.error;
    if (error && !isClosed(error)) throw error;
    return { done: true, value: undefined };
  }

  /** @returns {Promise<IteratorResult<T, undefined>>} */
  async return() {
    await this.close();
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator]() {
    return this;
  }

  /** Ends the loop, dropping what is unread. */
  async close() {
    this.discard();
    this.finish();
  }

  /**
   * @protected
   * @param {T} item
   * @param {number} size
   */
  push(item, size) {
    this.#unread.push(item);
    this.#sizes.push(size);
    this.#size += size;
    this.#readers.shift()?.();
  }

  /**
   * Ends the loop once the unread events are read, throwing `error` unless it is `closed`.
   * @protected
   * @param {unknown} [error]
   */
  finish(error) {
    this.#end ??= { error };
    for (const wake of this.#readers.splice(0)) wake();
  }

  /**
   * @protected
   * @param {(item: T) => boolean} isKept For items that were pushed with no size.
   */
  discard(isKept = () => false) {
    this.#unread = /** @type {T[]} */ (this.#unread.slice(this.#head)).filter(isKept);
    this.#sizes = this.#unread.map(() => 0);
    this.#head = 0;
    this.#size = 0;
  }

  /**
   * @protected
   * @param {number} count
   * @param {number} size
   */
  holds(count, size) {
    return this.#count >= count || this.#size >= size;
  }

  /** Whether no further events will be added. */
  get finished() {
    return this.#end !== undefined;
  }

  /**
   * Called when the application has read an event.
   * @protected
   */
  onRead() {}

  get #count() {
    return this.#unread.length - this.#head;
  }

  #take() {
    const item = /** @type {T} */ (this.#unread[this.#head]);
    this.#unread[this.#head] = undefined;
    this.#size -= this.#sizes[this.#head++];
    if (this.#head >= COMPACT_AFTER && this.#head * 2 >= this.#unread.length) {
      this.#unread = this.#unread.slice(this.#head);
      this.#sizes = this.#sizes.slice(this.#head);
      this.#head = 0;
    }
    this.onRead();
    return item;
  }
}
