import assert from "node:assert/strict";

import { numbers, take, until } from "./support/nodes.js";
import { story } from "./support/story.js";

story("publishes of both kinds arrive whole and in order", async (rig) => {
  const node = await rig.node();
  const [reader, writer] = [await rig.client(node), await rig.client(node, { maxPending: 1000 })];
  const events = await reader.subscribe({ topic: "t" });
  const values = numbers(5000).map((n, i) => `"${n}"\n` + "\u20ac".repeat(i % 999 ? 1 : 30_000));
  for (const [i, data] of values.entries()) {
    if (i % 100 === 0) void writer.publish({ topic: "t", data, persistent: false });
    else await writer.publishUnconfirmed({ topic: "t", data });
  }
  await writer.close();
  assert.deepEqual(
    (await take(events, values.length)).map((event) => event.text),
    values,
  );
});

story("flush reports a refusal once", async (rig) => {
  const heard = [];
  const client = await rig.client(await rig.node(), { onError: ({ code }) => heard.push(code) });
  await client.publishUnconfirmed({ topic: "t/#", data: "x" });
  await assert.rejects(client.flush(), { code: "bad_request", message: /was refused/ });
  assert.deepEqual(heard, ["bad_request"]);
  await client.publishUnconfirmed({ topic: "t", data: new Uint8Array([255]) });
  await client.flush();
  assert.deepEqual([...(await client.get({ topic: "t" })).messages[0].bytes], [255]);
  for (const wrong of [
    { persistent: true },
    { dedupe: "k" },
    { id: 1 },
    { op: "erase" },
    { data: "\ud800" },
  ]) {
    await assert.rejects(client.publishUnconfirmed({ topic: "t", ...wrong }), {
      code: "bad_request",
    });
  }
});

story("a publisher waits for the node, and a lost connection repeats nothing", async (rig) => {
  const node = await rig.node();
  const proxy = await rig.proxy(node);
  const [shaky, steady] = [await rig.client(proxy, { maxPending: 3 }), await rig.client(node)];
  const history = async () =>
    (await steady.get({ topic: "t", history: 10 })).messages.map(({ text }) => text).join("");
  const publish = (data) => shaky.publishUnconfirmed({ topic: "t", data });
  proxy.deafen();
  await publish("a");
  await publish("b");
  let hasRoom = false;
  const room = publish("c").then(() => (hasRoom = true));
  await assert.rejects(publish("x"), { code: "full" });
  await until(async () => (await history()) === "cba");
  assert.equal(hasRoom, false);

  await proxy.outage(async () => {
    await room;
    await assert.rejects(shaky.flush(), { code: "timeout", message: /may have been lost/ });
    await publish("d");
  });
  await shaky.flush();
  assert.equal(await history(), "dcba");
});
