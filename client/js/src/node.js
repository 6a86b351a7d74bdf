// What Node.js needs in place of a browser's globals. Browsers never load this file.

import { webcrypto } from "node:crypto";

import WebSocket from "ws";

/** @type {import("./socket.js").Platform} */
export const platform = {
  open: (url, tls) => new WebSocket(url, { ...tls, maxPayload: 0, perMessageDeflate: false }),
  randomBytes: (count) => webcrypto.getRandomValues(new Uint8Array(count)),
  // This comes after all microtasks, so a loop that awaits each request still fills a batch.
  defer: (work) => process.nextTick(work),
};
