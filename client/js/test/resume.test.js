import assert from "node:assert/strict";

import { clusternode, freePort, master, numbers, take, until } from "./support/nodes.js";
import { story } from "./support/story.js";

const texts = (events) => events.map((event) => event.text ?? event.op);
const publishAll = (client, topic, values, fields = {}) =>
  Promise.all(values.map((data) => client.publish({ topic, data, ...fields })));

/** A node, a client that reaches it through a proxy, and one that reaches it directly. */
async function shakyLine(rig, options) {
  const node = await rig.node();
  const proxy = await rig.proxy(node);
  return { node, proxy, shaky: await rig.client(proxy, options), steady: await rig.client(node) };
}

story(
  "writes and a subscription pass through kills of the node once each, in order",
  async (rig) => {
    const node = await rig.node();
    const client = await rig.client(node);
    const events = await client.subscribe({ topic: "count" });
    const values = numbers(1500);
    const written = [];
    for (let round = 0; round < 3; round++) {
      const batch = values.slice(round * 500, (round + 1) * 500);
      written.push(...batch.map((data) => client.publish({ topic: "count", data })));
      await written[round * 500];
      await node.kill();
      await node.start();
    }
    await Promise.all([...written, client.publish({ topic: "count", data: "end" })]);
    assert.deepEqual(texts(await take(events, values.length + 1)), [...values, "end"]);
  },
);

story("a write whose reply is lost takes effect once", async (rig) => {
  const { proxy, shaky, steady } = await shakyLine(rig);
  await steady.enqueue({ queue: "q", data: "first" });
  proxy.deafen();
  const written = shaky.enqueue({ queue: "q", data: "second" });
  await until(async () => (await steady.stats({ queue: "q" })).ready === 2);
  proxy.cut();
  const { job } = await written;
  const { jobs } = await steady.pull({ queue: "q", max: 10 });
  assert.deepEqual([texts(jobs), jobs[1].job], [["first", "second"], job]);
});

story(
  "an erase whose reply is lost says so, and is not repeated over a newer value",
  async (rig) => {
    const { proxy, shaky, steady } = await shakyLine(rig);
    await steady.publish({ topic: "t", data: "old" });
    proxy.deafen();
    const erased = assert.rejects(shaky.erase({ topic: "t" }), { code: "timeout" });
    await until(async () => (await steady.get({ topic: "t" })).messages.length === 0);
    await proxy.outage(() => steady.publish({ topic: "t", data: "new" }));
    await erased;
    assert.deepEqual(texts((await shaky.get({ topic: "t" })).messages), ["new"]);
  },
);

story("a node that has gone silent is left for the next in the list", async (rig) => {
  const node = await rig.node();
  const proxy = await rig.proxy(node);
  const client = await rig.client([proxy, node], { heartbeat: 300 });
  proxy.deafen();
  proxy.refusing = true;
  assert.equal((await client.publish({ topic: "t", data: "x" })).state, "committed");
});

story("while no node answers, requests are bounded in number and in time", async (rig) => {
  const { proxy, shaky } = await shakyLine(rig, { timeout: 200, maxPending: 1 });
  await proxy.outage(async () => {
    await until(() => shaky.state === "reconnecting");
    const waiting = shaky.publish({ topic: "t", data: "1", dedupe: "key" });
    await assert.rejects(shaky.publish({ topic: "t", data: "2" }), { code: "full" });
    await assert.rejects(waiting, { code: "unavailable", dedupe: "key" });
  });
});

for (const initial of [true, false]) {
  story(`a quiet subscription misses nothing in an outage (initial: ${initial})`, async (rig) => {
    const { proxy, shaky, steady } = await shakyLine(rig);
    await steady.publish({ topic: "old", data: "old" });
    const events = await shaky.subscribe({ initial });
    if (initial) assert.deepEqual(texts(await take(events, 1)), ["old"]);
    await proxy.outage(() => publishAll(steady, "t", ["a", "b", "c"]));
    assert.deepEqual(texts(await take(events, 3)), ["a", "b", "c"]);
  });

  story(`a domain born in an outage is not missed (initial: ${initial})`, async (rig) => {
    const port = await freePort();
    const node = await rig.node({ port, properties: clusternode("heron", port, master("*")) });
    const proxy = await rig.proxy(node);
    const [shaky, steady] = [await rig.client(proxy), await rig.client(node)];
    const events = await shaky.subscribe({ initial });
    await proxy.outage(() => publishAll(steady, "t", ["a", "b", "c"], { domain: "NEW" }));
    assert.deepEqual(texts(await take(events, 3)), ["a", "b", "c"]);
  });
}

story("a slow reader leaves its backlog at the node, and misses nothing", async (rig) => {
  const client = await rig.client(await rig.node());
  const events = await client.subscribe({ topic: "t", buffer: 100 });
  await publishAll(client, "t", numbers(1000));
  await until(async () => (await client.status()).counters.subscriptions === 0);
  await client.publish({ topic: "t", data: "end" });
  assert.deepEqual(texts(await take(events, 1001)), [...numbers(1000), "end"]);
});

for (const durable of [undefined, "audit"]) {
  story(
    `more initial values than the buffer holds arrive once each (durable: ${durable})`,
    async (rig) => {
      const client = await rig.client(await rig.node());
      await Promise.all(numbers(300).map((data) => client.publish({ topic: data, data })));
      const events = await client.subscribe({ domain: "", durable, buffer: 50 });
      await until(async () => (await client.status()).counters.subscriptions === 0);
      assert.deepEqual(texts(await take(events, 300)).sort(), numbers(300).sort());
      await client.publish({ topic: "end", data: "end" });
      assert.deepEqual(texts(await take(events, 1)), ["end"]);
    },
  );
}

story(
  "a durable subscription repeats nothing on reconnect, and restarts at its ack",
  async (rig) => {
    const { proxy, shaky, steady } = await shakyLine(rig, { user: "ann" });
    const options = { domain: "", topic: "t", durable: "audit" };
    const events = await shaky.subscribe(options);
    await publishAll(steady, "t", ["a", "b"]);
    const [a, b] = await take(events, 2);
    await events.ack(a);
    await proxy.outage(async () => {
      await events.ack(b);
      await steady.publish({ topic: "t", data: "c" });
    });
    assert.deepEqual(texts(await take(events, 1)), ["c"]);
    await events.close();

    const again = await shaky.subscribe(options);
    assert.deepEqual(texts(await take(again, 1)), ["c"]);
    await again.close({ drop: true });
    assert.deepEqual((await shaky.list({ kind: "durables" })).items, []);
  },
);

story("a master that lost its data gives one gap, then its current values", async (rig) => {
  const { node, proxy, shaky, steady } = await shakyLine(rig);
  const events = await shaky.subscribe();
  await steady.publish({ topic: "t", data: "lost" });
  await take(events, 1);
  await proxy.outage(async () => {
    await node.wipe();
    await node.start();
    await steady.publish({ topic: "t", data: "fresh" });
  });
  const [gap, fresh] = await take(events, 2);
  assert.deepEqual([gap.op, gap.reset, fresh.text], ["gap", true, "fresh"]);

  await steady.publish({ topic: "t", data: "live" });
  assert.deepEqual(texts(await take(events, 1)), ["live"]);
  await proxy.outage(() => steady.publish({ topic: "t", data: "later" }));
  assert.deepEqual(texts(await take(events, 1)), ["later"]);
});

story("a dirty read is not repeated when the subscription resumes at the master", async (rig) => {
  const [heronPort, frodoPort] = [await freePort(), await freePort()];
  const properties =
    clusternode("heron", heronPort, master("RADAR", "dirtyRead='true'")) +
    clusternode("frodo", frodoPort);
  const heron = await rig.node({ port: heronPort, properties });
  const frodo = await rig.node({ id: "frodo", port: frodoPort, properties });
  const [roaming, atHeron] = [await rig.client([frodo, heron]), await rig.client(heron)];
  await until(async () => (await roaming.status()).links.some(({ state }) => state === "up"));

  const events = await roaming.subscribe({ domain: "RADAR" });
  await publishAll(roaming, "blip", ["a", "b"], { domain: "RADAR" });
  const seen = await take(events, 2);
  assert.deepEqual(
    seen.map(({ text, dirty }) => [text, dirty]),
    [
      ["a", true],
      ["b", true],
    ],
  );
  await until(async () => (await atHeron.get({ domain: "RADAR" })).messages[0]?.text === "b");
  await frodo.kill();
  await atHeron.publish({ domain: "RADAR", topic: "blip", data: "c" });
  assert.deepEqual(texts(await take(events, 1)), ["c"]);
});

story("an inbox and ephemeral ids come back with the connection", async (rig) => {
  const { proxy, shaky, steady } = await shakyLine(rig, { user: "joe" });
  const peers = { registry: "peers", set: "Up" };
  const present = async () => (await steady.query({ registry: "peers", where: "Up" })).ids.join();
  await steady.register({ ...peers, ids: ["fixed"] });
  await shaky.register({ ...peers, ids: ["gone", "joe"], ephemeral: true });
  await shaky.unregister({ ...peers, ids: ["gone"] });
  const inbox = await shaky.inbox();

  await proxy.outage(async () => {
    await until(async () => (await present()) === "fixed");
    await steady.send({ to: "client/joe", topic: "hi", data: "are you there?" });
  });
  const [letter] = await take(inbox, 1);
  assert.deepEqual([letter.topic, letter.text], ["hi", "are you there?"]);
  await shaky.done({ receipt: letter.receipt });
  await until(async () => (await present()) === "fixed,joe");
});
