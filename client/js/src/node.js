// What Node.js needs in place of a browser's globals. Browsers never load this file.

import { AsyncLocalStorage } from "node:async_hooks";
import { webcrypto } from "node:crypto";

import WebSocket from "ws";

// A node sees nothing of a record until it is whole. This is under 4 s of the slowest line.
const TLS_RECORD_BYTES = 4096;

/** @type {import("./socket.js").Platform["open"]} */
function open(url, tls, onReached) {
  /** @type {import("node:net").Socket | undefined} */
  let stream;
  /** @param {import("node:http").ClientRequest} request */
  const finishRequest = (request) => {
    request.once("socket", (/** @type {import("node:tls").TLSSocket} */ opened) => {
      stream = opened;
      opened.setMaxSendFragment?.(TLS_RECORD_BYTES);
      opened.once("connect", onReached);
    });
    request.end();
  };
  const options = { ...tls, maxPayload: 0, perMessageDeflate: false, finishRequest };
  const socket = new WebSocket(url, options);
  return Object.assign(socket, { bytesRead: () => stream?.bytesRead ?? 0 });
}

/**
 * Follows a handler through promises and callbacks. What it has started may outlive its run.
 * @type {AsyncLocalStorage<import("./handlers.js").Run>}
 */
const runs = new AsyncLocalStorage();

/** @type {import("./handlers.js").Handlers} */
const handlers = {
  call: (run, handler) => runs.run(run, handler),
  isCallerOne: () => runs.getStore()?.isRunning ?? false,
};

/** @type {import("./socket.js").Platform} */
export const platform = {
  open,
  handlers,
  randomBytes: (count) => webcrypto.getRandomValues(new Uint8Array(count)),
  // This comes after all microtasks, so a loop that awaits each request still fills a batch.
  defer: (work) => process.nextTick(work),
};
