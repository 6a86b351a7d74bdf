// What Node.js needs in place of a browser's globals. Browsers never load this file.

import { webcrypto } from "node:crypto";

import WebSocket from "ws";

/** @type {import("./socket.js").Platform["open"]} */
function open(url, tls) {
  const socket = new WebSocket(url, { ...tls, maxPayload: 0, perMessageDeflate: false });
  /** @type {import("node:net").Socket | undefined} */
  let stream;
  socket.once("upgrade", (response) => (stream = response.socket));
  return Object.assign(socket, { bytesRead: () => stream?.bytesRead ?? 0 });
}

/** @type {import("./socket.js").Platform} */
export const platform = {
  open,
  randomBytes: (count) => webcrypto.getRandomValues(new Uint8Array(count)),
  // This comes after all microtasks, so a loop that awaits each request still fills a batch.
  defer: (work) => process.nextTick(work),
};
