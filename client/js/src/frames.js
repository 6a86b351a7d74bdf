// The binary frames of the protocol, in which a payload needs no escapes and no base64. The client
// sends those requests as frames whose payload is long or is bytes, and receives messages as frames.

/** @typedef {"text" | "number" | "flag" | "headers"} Type */

const REQUEST = 1;
const LONGEST_HEAD = 10;
const [OP_TAG, ID_TAG, DATA_TAG] = [1, 2, 5];

/** The ops that have a payload. */
const OPS = new Map(
  Object.entries({
    publish: 5,
    send: 11,
    enqueue: 13,
    modify: 14,
    done: 18,
    request: 30,
    reply: 31,
    schedule: 32,
  }),
);

/** @type {Record<string, [number, Type]>} */
const REQUEST_FIELDS = {
  domain: [3, "text"],
  topic: [4, "text"],
  contentType: [6, "text"],
  headers: [7, "headers"],
  meta: [8, "text"],
  persistent: [9, "flag"],
  retain: [10, "flag"],
  ttl: [11, "number"],
  priority: [12, "number"],
  dedupe: [13, "text"],
  to: [14, "text"],
  latest: [21, "flag"],
  queue: [64, "text"],
  job: [66, "text"],
  receipt: [67, "text"],
  name: [69, "text"],
  delay: [73, "number"],
  maxAttempts: [74, "number"],
  wait: [76, "number"],
  ephemeral: [88, "flag"],
  at: [91, "number"],
  key: [92, "text"],
  unique: [93, "text"],
  cron: [94, "text"],
  timezone: [95, "text"],
  every: [96, "number"],
};

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** Bytes in a buffer that is used again, since making one costs more than filling it. */
export class Writer {
  static #USUAL_BYTES = 256 * 1024;
  #buffer = new Uint8Array(Writer.#USUAL_BYTES);
  size = 0;

  /** @param {number} value */
  varint(value) {
    this.#reserve(LONGEST_HEAD);
    for (; value >= 0x80; value = Math.floor(value / 0x80)) {
      this.#buffer[this.size++] = (value % 0x80) | 0x80;
    }
    this.#buffer[this.size++] = value;
  }

  /** @param {string | Uint8Array} content */
  append(content) {
    if (typeof content === "string") {
      this.#reserve(3 * content.length);
      this.size += encoder.encodeInto(content, this.#buffer.subarray(this.size)).written;
    } else {
      this.#reserve(content.length);
      this.#buffer.set(content, this.size);
      this.size += content.length;
    }
  }

  /**
   * Puts their length in front of the bytes from `start` on.
   * @param {number} start
   */
  measure(start) {
    const length = this.size - start;
    let lengthBytes = 1;
    while (length >= 0x80 ** lengthBytes) lengthBytes++;
    this.#reserve(LONGEST_HEAD);
    this.#buffer.copyWithin(start + lengthBytes, start, this.size);
    this.size = start;
    this.varint(length);
    this.size += length;
  }

  /** Returns what was written, and starts anew. */
  take() {
    const bytes = this.#buffer.slice(0, this.size);
    if (this.#buffer.length > Writer.#USUAL_BYTES) {
      this.#buffer = new Uint8Array(Writer.#USUAL_BYTES);
    }
    this.size = 0;
    return bytes;
  }

  /** @param {number} count */
  #reserve(count) {
    if (this.size + count <= this.#buffer.length) return;
    const larger = new Uint8Array(2 * this.size + count + LONGEST_HEAD);
    larger.set(this.#buffer.subarray(0, this.size));
    this.#buffer = larger;
  }
}

const out = new Writer();

/**
 * Undefined if a field is not one of the usual ones, or has the wrong type. The request then goes
 * as JSON, and the node says what is wrong with it.
 * @param {Record<string, any>} request
 */
export function requestFrame({ op, id, data, ...fields }) {
  const opNumber = OPS.get(op);
  if (opNumber === undefined) return undefined;
  out.size = 0;
  out.varint(REQUEST);
  out.varint(2 * OP_TAG);
  out.varint(opNumber);
  if (id !== undefined) putSized(ID_TAG, String(id));
  for (const name in fields) {
    if (fields[name] !== undefined && !putField(name, fields[name])) return undefined;
  }
  putSized(DATA_TAG, data);
  out.measure(1);
  return out.take();
}

/**
 * @param {string} name
 * @param {any} value
 */
function putField(name, value) {
  if (!Object.hasOwn(REQUEST_FIELDS, name)) return false;
  const [tag, type] = REQUEST_FIELDS[name];
  if (type === "text" && typeof value === "string") {
    putSized(tag, value);
  } else if (type === "flag" && typeof value === "boolean") {
    out.varint(2 * tag);
    out.varint(Number(value));
  } else if (type === "number" && Number.isInteger(value) && Math.abs(value) < 2 ** 52) {
    out.varint(2 * tag);
    out.varint(value < 0 ? -2 * value - 1 : 2 * value);
  } else {
    return type === "headers" && value?.constructor === Object && putHeaders(tag, value);
  }
  return true;
}

/**
 * @param {number} tag
 * @param {Record<string, unknown>} headers
 */
function putHeaders(tag, headers) {
  out.varint(2 * tag + 1);
  const list = out.size;
  for (const [name, value] of Object.entries(headers)) {
    if (typeof value !== "string") return false;
    const item = out.size;
    putSized(1, name);
    putSized(2, value);
    out.measure(item);
  }
  out.measure(list);
  return true;
}

/**
 * @param {number} tag
 * @param {string | Uint8Array} content
 */
function putSized(tag, content) {
  out.varint(2 * tag + 1);
  const start = out.size;
  out.append(content);
  out.measure(start);
}

/** Takes values off the front of a binary message. Throws if it is cut short. */
class Reader {
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  varint() {
    for (let value = 0, scale = 1; this.at < this.bytes.length; scale *= 0x80) {
      const byte = this.bytes[this.at++];
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
    throw new RangeError("a number is cut short");
  }

  number() {
    const zigzag = this.varint();
    return zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
  }

  /** Reads a length, and returns where the bytes that it counts end. */
  end() {
    const end = this.varint() + this.at;
    if (end > this.bytes.length) throw new RangeError("a field is cut short");
    return end;
  }

  sized() {
    const end = this.end();
    return this.bytes.subarray(this.at, (this.at = end));
  }

  text() {
    return decoder.decode(this.sized());
  }

  /** For short texts that recur, as decoding one costs as much as a whole message's numbers. */
  name() {
    const { bytes } = this;
    const end = this.end();
    const start = this.at;
    this.at = end;
    let hash = 0;
    for (let at = start; at < end; at++) hash = (Math.imul(hash, 31) + bytes[at]) | 0;
    const slot = hash & (knownNames.length - 1);
    if (spells(knownNames[slot], bytes, start, end)) return knownNames[slot];
    const name = decoder.decode(bytes.subarray(start, end));
    // Only in ASCII is each character one byte.
    if (name.length === end - start && name.length <= LONGEST_KNOWN_NAME) knownNames[slot] = name;
    return name;
  }

  names() {
    const names = [];
    for (const end = this.end(); this.at < end;) names.push(this.name());
    return names;
  }

  headers() {
    const headers = [];
    for (const end = this.end(); this.at < end;) {
      const header = ["", ""];
      for (const headerEnd = this.end(); this.at < headerEnd;) {
        header[(this.varint() >> 1) - 1] = this.name();
      }
      headers.push(header);
    }
    return Object.fromEntries(headers);
  }

  /** A string when the bytes are UTF-8. */
  payload() {
    const bytes = this.sized();
    const text = decoder.decode(bytes);
    if (!text.includes("\ufffd")) return text;
    const again = encoder.encode(text);
    const isText = again.length === bytes.length && again.every((byte, at) => byte === bytes[at]);
    return isText ? text : bytes.slice();
  }
}

const LONGEST_KNOWN_NAME = 100;
const knownNames = Array.from({ length: 8192 }, () => "");

/**
 * @param {string} text
 * @param {Uint8Array} bytes
 * @param {number} start
 * @param {number} end
 */
function spells(text, bytes, start, end) {
  if (text.length !== end - start) return false;
  for (let at = start; at < end; at++) if (text.charCodeAt(at - start) !== bytes[at]) return false;
  return true;
}

/**
 * The `message` events in a binary WebSocket message, as JSON would have them. Throws RangeError.
 * @param {Uint8Array} bytes
 */
export function messagesIn(bytes) {
  const input = new Reader(bytes);
  const messages = [];
  while (input.at < bytes.length) {
    input.varint(); // The frame's kind.
    const message = { op: "message", sub: "", domain: "", topic: "", data: "", route: [] };
    for (const end = input.end(); input.at < end;) readMember(input, message);
    messages.push(message);
  }
  return messages;
}

/**
 * @param {Reader} input
 * @param {Record<string, unknown>} message
 */
function readMember(input, message) {
  const head = input.varint();
  // prettier-ignore
  switch (head >> 1) {
    case 2: return (message.sub = input.name());
    case 3: return (message.domain = input.name());
    case 4: return (message.topic = input.name());
    case 5: return (message.data = input.payload());
    case 6: return (message.contentType = input.name());
    case 7: return (message.headers = input.headers());
    case 8: return (message.meta = input.text());
    case 9: return (message.log = input.name());
    case 10: return (message.seq = input.varint());
    case 11: return (message.time = input.number());
    case 12: return (message.sender = input.name());
    case 13: return (message.route = input.names());
    case 14: return (message.mid = input.text());
    case 15: return (message.priority = input.number());
    case 16: return (message.ttl = input.number());
    case 17: return (message.initial = input.varint() > 0);
    case 18: return (message.dirty = input.varint() > 0);
    case 26: return (message.replyTo = input.text());
    case 27: return (message.sent = input.number());
    case 28: return (message.stale = input.varint() > 0);
    default: return head % 2 ? input.sized() : input.varint();
  }
}
