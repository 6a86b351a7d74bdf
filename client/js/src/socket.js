// One WebSocket to one node, from dialling to its end.

import { BlasterError } from "./errors.js";
import { untrackedHandlers } from "./handlers.js";
import { bytesOf } from "./payload.js";
import { decode, joined } from "./wire.js";

/**
 * @import { ConnectOptions } from "./options.js"
 * @import { Hello } from "./protocol.js"
 * @import { Encoded } from "./wire.js"
 *
 * @typedef {object} RawSocket What a browser's WebSocket and that of `ws` share.
 * @property {(message: any) => void} send
 * @property {() => void} close
 * @property {() => void} [terminate]
 * @property {() => number} [bytesRead] Counts parts of messages, and pongs, which a browser hides.
 * @property {((event: any) => void) | null} onopen
 * @property {((event: any) => void) | null} onmessage
 * @property {((event: any) => void) | null} onerror
 * @property {((event: any) => void) | null} onclose
 *
 * @typedef {object} Platform
 * @property {(url: string, tls: ConnectOptions["tls"], onReached: () => void) => RawSocket} open
 *   Calls back once the host has answered, or at once if it cannot see that.
 * @property {(count: number) => Uint8Array} randomBytes
 * @property {(work: () => void) => void} defer Runs it once the code that is running has ended.
 * @property {import("./handlers.js").Handlers} handlers
 */

const DEFAULT_PORT = "3412";
const GOING_AWAY = 1001;
const REACH_MS = 10_000;
// For TLS, the upgrade and `hello`: four round trips and some kilobytes, on the slowest line.
const LOGIN_MS = 25_000;
const PULSE_MS = 4000;
const LONG_READ = 1000; // Bytes in one pulse, which are more than the node's pings.
const BATCH_CHARS = 60_000;
const PIECE = 0; // Starts a binary message that holds a part of a long one.
const NOT_A_NODE = "what answered is not a Blaster node";
const OWN_ID = 0; // Of `hello` and heartbeats. Calls count from 1.

/** @returns {Promise<Platform>} */
export async function loadPlatform() {
  if (globalThis.process?.versions?.node) return (await import("./node.js")).platform;
  return {
    open(url, _tls, onReached) {
      queueMicrotask(onReached);
      return Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
    },
    randomBytes: (count) => crypto.getRandomValues(new Uint8Array(count)),
    defer: (work) => queueMicrotask(work),
    handlers: untrackedHandlers,
  };
}

/**
 * The WebSocket URL for what the user typed, if the options may be used with it.
 * @param {string} text
 * @param {ConnectOptions} options
 */
export function checkedUrl(text, options) {
  let url;
  try {
    url = new URL(text.trim().replace(/^http/i, "ws"));
  } catch {
    // Refused below, without repeating text that may hold a password.
  }
  if (!url || !["ws:", "wss:"].includes(url.protocol) || url.hash) {
    throw new BlasterError("bad_request", "a node's URL looks like ws://HOST:PORT or wss://HOST");
  }
  if (url.username || url.password) {
    throw new BlasterError("bad_request", "pass user and password as options, not in the URL");
  }
  const secret = options.token ? "token" : options.password && "password";
  if (secret && isCleartext(url) && !options.allowCleartext) {
    throw new BlasterError(
      "bad_request",
      `the ${secret} would travel to ${url.host} in the clear; use wss://, or set allowCleartext`,
    );
  }
  if (!namesPort(text) && !isPagesHost(url)) url.port = DEFAULT_PORT;
  return url.href;
}

/**
 * A URL object drops a port that is its scheme's usual one, so this reads the text.
 * @param {string} text
 */
function namesPort(text) {
  return /^\s*\w+:\/*[^/?]*:\d+([/?]|\s*$)/.test(text);
}

/**
 * `location.host` has no port if the page came from the usual one, and the node is then there too.
 * @param {URL} url
 */
function isPagesHost(url) {
  return globalThis.location?.host === url.host;
}

/**
 * Whether others on the network could read what is sent there.
 * @param {{ protocol: string, hostname: string }} url
 */
export function isCleartext({ protocol, hostname }) {
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
  return !isLoopback && !["wss:", "https:"].includes(protocol);
}

export class Socket {
  /** @type {(frame: any) => void} */
  onFrame = () => {};
  /** @type {(reason: BlasterError) => void} */
  onEnd = () => {};
  /** The node ended the connection because it is stopping. */
  wentAway = false;

  #raw;
  #url;
  #defer;
  /**
   * Requests that wait for the end of this turn. Undefined until the turn has sent its first.
   * @type {Encoded[] | undefined}
   */
  #batch;
  #batchChars = 0;
  #ended = false;
  /** @type {Uint8Array[]} */
  #pieces = [];
  #contentRead = 0;
  #readInLogin = Infinity;
  #hasSent = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /** @type {ReturnType<typeof setInterval> | undefined} */
  #pulse;

  /**
   * @param {Platform} platform
   * @param {string} url
   * @param {ConnectOptions["tls"]} tls
   */
  constructor(platform, url, tls) {
    const raw = platform.open(url, tls, () => this.#allow(LOGIN_MS));
    this.#allow(REACH_MS);
    this.#defer = platform.defer;
    this.#raw = raw;
    this.#url = url;
    raw.onmessage = (event) => this.#read(event.data);
    raw.onerror = (event) => this.#fail(event.message || "the connection failed");
    raw.onclose = (event) => {
      this.wentAway = event.code === GOING_AWAY;
      this.#fail(event.reason || "the connection was closed");
    };
  }

  /** Grows for as long as anything arrives. */
  get received() {
    return this.#raw.bytesRead?.() ?? this.#contentRead;
  }

  /**
   * Calls back rather than resolve, so that nothing can arrive before `accepted` has taken over.
   * @param {ConnectOptions & { token?: string, session: string, seq: number }} options
   * @param {(hello: Hello) => void} accepted
   * @param {(reason: BlasterError) => void} failed
   */
  login({ user, password, token, heartbeat = 15_000, session, linger, seq }, accepted, failed) {
    // A browser sees only whole messages, so it would take a long one on a slow line for silence.
    const form = { batch: true, binary: true, pieces: !this.#raw.bytesRead };
    const hello = { op: "hello", id: OWN_ID, user, password, token, session, linger, seq, ...form };
    this.#raw.onopen = () => {
      this.#readInLogin = this.received;
      this.send(JSON.stringify(hello));
    };
    this.onEnd = failed;
    this.onFrame = ({ op, code, message, node, version, grace, limits, user, expiresIn }) => {
      if (op === "error") return this.#end(new BlasterError(code, message));
      if (!limits) return this.#fail(NOT_A_NODE);
      clearTimeout(this.#timer);
      this.#watch(heartbeat);
      this.#showLife(Math.min(heartbeat, PULSE_MS));
      accepted({ node, version, grace, limits, ...(token && { user, expiresIn }) });
    };
  }

  /**
   * The first request of a turn leaves at once, and the rest share messages.
   * @param {Encoded} request
   */
  send(request) {
    if (this.#batch === undefined) {
      this.#raw.send(request);
      this.#hasSent = true;
      return this.gather();
    }
    if (this.#batchChars + request.length >= BATCH_CHARS) this.#sendBatch();
    this.#batch.push(request);
    this.#batchChars += request.length + 1;
  }

  /** Keeps all further requests of this turn for its end. */
  gather() {
    if (this.#batch !== undefined) return;
    this.#batch = [];
    this.#defer(this.#endTurn);
  }

  #endTurn = () => {
    this.#sendBatch();
    this.#batch = undefined;
  };

  #sendBatch() {
    if (!this.#batch?.length) return;
    if (!this.#ended) this.#raw.send(joined(this.#batch));
    this.#hasSent = true;
    this.#batch = [];
    this.#batchChars = 0;
  }

  /** What was requested in this turn still leaves, such as an `ack` that nobody awaits. */
  close() {
    this.#sendBatch();
    this.#fail("the client was closed");
  }

  /** @param {number} ms Until the login must be over, unless the node shows that it is at it. */
  #allow(ms) {
    clearTimeout(this.#timer);
    if (this.#ended) return;
    this.#timer = setTimeout(() => {
      if (this.received <= this.#readInLogin) return this.#fail(`no answer in ${ms / 1000} s`);
      this.#readInLogin = this.received;
      this.#allow(ms);
    }, ms);
  }

  /**
   * A pulled cable says nothing, and browsers hide the node's pings. Only what arrives is a sign of
   * life: the node acknowledges a long upload, whereas the kernel takes bytes from a dead line too.
   * This counts beats rather than time, so a tab whose timers are slowed stays connected.
   * @param {number} heartbeat
   */
  #watch(heartbeat) {
    let pinged = false;
    let read = 0;
    this.#timer = setInterval(() => {
      const alive = this.received > read;
      read = this.received;
      if (!alive && pinged) return this.#fail("the node has gone silent");
      if (!alive) this.send(`{"op":"ping","id":${OWN_ID}}`);
      pinged = !alive;
    }, heartbeat);
  }

  /**
   * The node's pings wait behind a long download. It keeps the connection and its leases only if it
   * hears from the client meanwhile.
   * @param {number} period
   */
  #showLife(period) {
    let read = this.received;
    this.#pulse = setInterval(() => {
      if (this.received - read > LONG_READ && !this.#hasSent) this.send('{"op":"ping"}');
      read = this.received;
      this.#hasSent = false;
    }, period);
  }

  /** @param {string | ArrayBuffer | Uint8Array} data */
  #read(data) {
    const content = typeof data === "string" ? data : bytesOf(data);
    this.#contentRead += content.length + 1;
    if (typeof content !== "string" && content[0] === PIECE) {
      return void this.#pieces.push(content.subarray(1));
    }
    let frames;
    try {
      frames = decode(content, this.#pieces.splice(0));
    } catch {
      return this.#fail(NOT_A_NODE);
    }
    for (const frame of frames) {
      if (!frame?.op) this.#fail(NOT_A_NODE);
      if (this.#ended) return;
      this.onFrame(frame);
    }
  }

  /** @param {string} why */
  #fail(why) {
    this.#end(new BlasterError("unavailable", `${this.#url}: ${why}`));
  }

  /** @param {BlasterError} reason */
  #end(reason) {
    if (this.#ended) return;
    this.#ended = true;
    clearTimeout(this.#timer);
    clearInterval(this.#pulse);
    if (this.#raw.terminate) this.#raw.terminate();
    else this.#raw.close();
    this.onEnd(reason);
  }
}
