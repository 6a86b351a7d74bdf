// What WebSocket messages hold: JSON text, or frames where those are cheaper.

import { BlasterError } from "./errors.js";
import { messagesIn, requestFrame, Writer } from "./frames.js";
import { base64 } from "./payload.js";

/** @typedef {string | Uint8Array} Encoded */

// From here on, escaping a payload costs more than building a frame does.
const LONG_PAYLOAD_CHARS = 512;
const LONE_SURROGATE = /\p{Surrogate}/u;

const decoder = new TextDecoder();
const whole = new Writer();

/**
 * The id comes first, where a node finds it even in a request too large to read.
 * @param {number | undefined} id
 * @param {string} op
 * @param {object} fields
 * @param {string} [dedupe]
 * @returns {Encoded}
 */
export function encode(id, op, fields, dedupe) {
  /** @type {Record<string, any>} */
  const request = Object.assign({ id, op }, fields);
  request.id = id;
  request.op = op;
  if (dedupe) request.dedupe = dedupe;
  const { data } = request;
  const isBytes = data instanceof Uint8Array;
  const isLong = typeof data === "string" && data.length >= LONG_PAYLOAD_CHARS;
  const encoded =
    ((isBytes || isLong) && requestFrame(request)) ||
    JSON.stringify(isBytes ? { ...request, data: undefined, data64: base64(data) } : request);
  if (!hasLoneSurrogate(fields)) return encoded;
  throw new BlasterError(
    "bad_request",
    "a string holds half of a surrogate pair, which UTF-8 cannot carry; was it cut in two?",
  );
}

/**
 * One WebSocket message that holds them all.
 * @param {Encoded[]} requests
 * @returns {Encoded}
 */
export function joined(requests) {
  if (requests.length === 1) return requests[0];
  if (requests.every((request) => typeof request === "string")) return requests.join("\n");
  return concatenated(requests);
}

/**
 * The replies and events in a message of the node. Throws if it cannot be read.
 * @param {Encoded} message
 * @param {Uint8Array[]} pieces What came before it, if it is the empty end of a long one.
 * @returns {any[]}
 */
export function decode(message, pieces) {
  const bytes = pieces.length > 0 ? concatenated(pieces) : undefined;
  if (typeof message !== "string") return messagesIn(bytes ?? message);
  const lines = (bytes ? decoder.decode(bytes) : message).split("\n");
  return lines.filter((line) => line !== "").map((line) => JSON.parse(line));
}

/** @param {Encoded[]} parts */
function concatenated(parts) {
  for (const part of parts) whole.append(part);
  return whole.take();
}

/**
 * Costs almost nothing for Latin-1 strings, unlike a search of their JSON text.
 * @param {any} value
 * @returns {boolean}
 */
function hasLoneSurrogate(value) {
  if (typeof value === "string") return LONE_SURROGATE.test(value);
  if (typeof value !== "object" || value instanceof Uint8Array) return false;
  if (Array.isArray(value)) return value.some(hasLoneSurrogate);
  for (const name in value) {
    if (LONE_SURROGATE.test(name) || hasLoneSurrogate(value[name])) return true;
  }
  return false;
}
