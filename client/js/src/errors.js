/** @import { Code } from "./protocol.js" */

/** Programs read `code`; people read `message`, which names cause and remedy. */
export class BlasterError extends Error {
  /**
   * @param {Code} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = "BlasterError";
    this.code = code;
    /**
     * On a failed write, the key under which it can be repeated without taking effect twice.
     * @type {string | undefined}
     */
    this.dedupe = undefined;
  }
}

/** Thrown by a handler: the job comes again after `delay` milliseconds, and uses no attempt. */
export class Snooze extends Error {
  /** @param {number} delay */
  constructor(delay) {
    super(`snoozed for ${delay} ms`);
    this.name = "Snooze";
    this.delay = delay;
  }
}

/** Thrown by a handler: the job is dead at once, with this message as the reason. */
export class GiveUp extends Error {
  /** @override */
  name = "GiveUp";
}

/**
 * Whether the same request may well succeed a little later.
 * @param {unknown} error
 */
export function isTransient(error) {
  return error instanceof BlasterError && ["unavailable", "timeout"].includes(error.code);
}

/**
 * Whether this says only that the application closed the client.
 * @param {unknown} error
 */
export function isClosed(error) {
  return error instanceof BlasterError && error.code === "closed";
}

/**
 * @template {number | undefined} T
 * @param {string} name
 * @param {T} value
 * @returns {T}
 */
export function positive(name, value) {
  if (value === undefined || (Number.isSafeInteger(value) && value > 0)) return value;
  throw new BlasterError("bad_request", `${name} must be a whole number above 0, not ${value}`);
}
