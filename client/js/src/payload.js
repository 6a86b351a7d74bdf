import { BlasterError } from "./errors.js";

/** @import { Content, Data } from "./protocol.js" */

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const JSON_TYPES = [null, ...[Object, Array, Number, Boolean].map((type) => type.prototype)];

/** What a message or a job carries. */
export class Payload {
  /**
   * A string when the bytes are valid UTF-8, however they were sent.
   * @type {string | Uint8Array}
   */
  data = "";

  get bytes() {
    return typeof this.data === "string" ? encoder.encode(this.data) : this.data;
  }

  /** Bytes that are not UTF-8 read as U+FFFD. */
  get text() {
    return typeof this.data === "string" ? this.data : decoder.decode(this.data);
  }

  /** @returns {any} */
  json() {
    return JSON.parse(this.text);
  }
}

/**
 * A message or job as the node sent it, as a Payload with the same fields but `sub`.
 * @param {Record<string, any>} wire
 * @returns {any}
 */
export function received(wire) {
  /** @type {Record<string, any>} */
  const payload = new Payload();
  for (const name in wire) {
    if (name === "data64") payload.data = fromBase64(wire.data64);
    else if (name !== "sub") payload[name] = wire[name];
  }
  return payload;
}

/**
 * A request's fields with `data` as a string or a Uint8Array. The size is checked here, to spare
 * encoding and sending what the node would refuse.
 * @template {{ data?: Data }} T
 * @param {T} request
 * @param {number} maxBytes
 * @returns {T}
 */
export function sendable(request, maxBytes) {
  const { data } = request;
  if (data === undefined) return request;
  if (typeof data === "string") {
    if (data.length * 3 > maxBytes) checkSize(encoder.encode(data).length, maxBytes);
    return request;
  }
  const bytes = bytesOf(data);
  checkSize(bytes.length, maxBytes);
  return { ...request, data: bytes };
}

/**
 * What a handler returned, as a job's result. An instance of a class is none: it is more likely
 * what the handler's last call happened to return.
 * @param {unknown} value
 * @param {number} maxBytes
 * @returns {Content}
 */
export function resultOf(value, maxBytes) {
  if (typeof value === "string" || value instanceof ArrayBuffer || ArrayBuffer.isView(value)) {
    return { data: value };
  }
  if (value === undefined || value === null) return {};
  const isJson = JSON_TYPES.includes(Object.getPrototypeOf(value));
  const data = isJson ? boundedJson(value, maxBytes) : undefined;
  return data === undefined ? {} : { data, contentType: "application/json" };
}

/**
 * Gives up early on a value that is far too large, which could hold up the program past its leases.
 * @param {unknown} value
 * @param {number} maxBytes
 * @returns {string | undefined}
 */
function boundedJson(value, maxBytes) {
  let least = 0;
  return JSON.stringify(value, (_name, member) => {
    least += 1 + (typeof member === "string" ? member.length : 0);
    // Listing the indexes of a long typed array would itself take seconds.
    if (least + (ArrayBuffer.isView(member) ? member.byteLength : 0) <= maxBytes) return member;
    throw new BlasterError(
      "too_large",
      `the handler's value is past the node's ${maxBytes} bytes, so the job has no result; ` +
        "return less, or nothing",
    );
  });
}

/** @param {string} text */
function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/**
 * @param {number} size
 * @param {number} maxBytes
 */
function checkSize(size, maxBytes) {
  if (size <= maxBytes) return;
  throw new BlasterError(
    "too_large",
    `the payload has ${size} bytes and the node takes ${maxBytes}; ` +
      "split it, or raise limits/messageBytes",
  );
}

/** @param {unknown} data */
export function bytesOf(data) {
  if (ArrayBuffer.isView(data))
    return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  throw new BlasterError(
    "bad_request",
    "data must be a string or bytes; to send another value, pass JSON.stringify(value)",
  );
}

/** @param {Uint8Array} bytes */
export function base64(bytes) {
  const chunk = 8192; // Arguments that one call surely takes.
  let binary = "";
  for (let i = 0; i < bytes.length; i += chunk) {
    binary += String.fromCharCode(...bytes.subarray(i, i + chunk));
  }
  return btoa(binary);
}
