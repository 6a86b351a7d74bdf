// Frames must say just what JSON does.

import assert from "node:assert/strict";
import { once } from "node:events";

import WebSocket from "ws";

import { requestFrame } from "../src/frames.js";
import { take, until } from "./support/nodes.js";
import { story } from "./support/story.js";

const LONG = '"é😀\ufffd\n'.repeat(200);
const CONTENT = { data: LONG, contentType: "text/plain", headers: { é: "1", ["__proto__"]: "" } };

/** What a subscriber that speaks only JSON is sent. */
async function plainSubscriber(rig, node) {
  const socket = new WebSocket(node.url);
  rig.defer(() => socket.terminate());
  await once(socket, "open");
  socket.send('{"op":"subscribe","id":1,"sub":"s"}');
  await once(socket, "message");
  const events = [];
  socket.on("message", (text) => events.push(JSON.parse(text)));
  return events;
}

story("a message in a frame has the members that it has in JSON", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node, { user: "ann" });
  const [plain, events] = [await plainSubscriber(rig, node), await client.subscribe()];
  const options = { domain: "D", meta: "<a/>", ttl: 2 ** 34, priority: 0, retain: false };
  await client.publish({ topic: "é/a", ...CONTENT, ...options, latest: true, persistent: false });
  await client.publish({ topic: "empty" });
  await client.publish({ topic: "large", data: LONG.repeat(400) });
  client.request({ topic: "asked", ...CONTENT, wait: 60_000 }).catch(() => {});
  const framed = await take(events, 4);
  await until(() => plain.length === 4);

  const lasting = (event) => ({ ...event, sub: 0, replyTo: Boolean(event.replyTo) });
  assert.deepEqual(framed.map(lasting), plain.map(lasting));
  assert.deepEqual({ ...framed[0] }, { ...framed[0], ...CONTENT, meta: "<a/>", priority: 0 });
});

story("a request in a frame has the effect that it has in JSON", async (rig) => {
  const client = await rig.client(await rig.node());
  const at = Date.now() + 2 ** 33;
  const fields = { queue: "q", ...CONTENT, priority: -(2 ** 31), key: "k", unique: "u" };
  assert(requestFrame({ op: "enqueue", ...fields, at, maxAttempts: 2 }));
  const [{ job }] = await Promise.all([
    client.enqueue({ ...fields, at, maxAttempts: 2 }),
    client.ping(),
    client.schedule({ ...fields, name: "n", cron: "0 0 1 1 *", timezone: "Asia/Tokyo" }),
    client.ping(),
    client.schedule({ ...fields, name: "o", every: 2 ** 30 }),
  ]);
  const [stored] = (await client.peek({ queue: "q", job })).jobs;
  assert.deepEqual({ ...stored }, { ...stored, ...fields });
  assert(Math.abs(stored.at - at) < 1000);
  const { items } = await client.list({ kind: "schedules" });
  assert.deepEqual([items[0].timezone, items[1].every], ["Asia/Tokyo", 2 ** 30]);

  for (const wrong of [
    { ttl: "1" },
    { ttl: 0.5 },
    { retain: 1 },
    { headers: { a: 1 } },
    { x: 1 },
  ]) {
    const message = new RegExp(Object.keys(wrong)[0].slice(0, -1) || "x");
    const refused = client.publish({ topic: "t", data: Uint8Array.of(255), ...wrong });
    await assert.rejects(refused, { code: "bad_request", message });
  }
});
