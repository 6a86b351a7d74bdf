import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import path from "node:path";

import { BlasterError, connect } from "../src/index.js";
import { freePort, numbers, PASSWORD, take, until } from "./support/nodes.js";
import { story } from "./support/story.js";

story("a subscriber gets the current value, then what follows, then the erase", async (rig) => {
  const client = await rig.client(await rig.node());
  const first = await client.publish({ topic: "scores/final", data: '{"home":3}' });
  assert.equal(first.state, "committed");

  const events = await client.subscribe({ topic: "scores/+" });
  await client.publish({ topic: "weather", data: "rain" });
  await client.publish({ topic: "scores/final", data: "é😀\n", headers: { half: "2" } });
  assert.deepEqual(await client.erase({ topic: "scores/final" }), { erased: 1 });

  const [initial, live, erased] = await take(events, 3);
  assert.deepEqual([initial.initial, initial.seq, initial.json()], [true, first.seq, { home: 3 }]);
  assert.deepEqual([live.text, live.headers], ["é😀\n", { half: "2" }]);
  assert.deepEqual([erased.op, erased.topic], ["erased", "scores/final"]);
});

story("bytes come back as they were sent, whether or not they are UTF-8", async (rig) => {
  const client = await rig.client(await rig.node());
  const large = Uint8Array.from({ length: 100_000 }, (_, i) => i * 7);
  const withMark = Uint8Array.of(0xef, 0xbb, 0xbf, 0x41);
  for (const data of [large, large.subarray(100, 200), withMark, new Uint8Array()]) {
    await client.publish({ topic: "blob", data });
    assert.deepEqual((await client.get({ topic: "blob" })).messages[0].bytes, data);
    await client.enqueue({ queue: "blobs", data });
    assert.deepEqual((await client.pull({ queue: "blobs" })).jobs[0].bytes, data);
  }
});

story("values walks every page", async (rig) => {
  const client = await rig.client(await rig.node());
  await Promise.all(numbers(25).map((data) => client.publish({ topic: `t/${data}`, data })));
  const found = [];
  for await (const value of client.values({ topic: "t/#", limit: 10 })) found.push(value.text);
  assert.deepEqual(found.sort(), numbers(25).sort());
});

story("leaving the loop ends the subscription, and closing the client ends loops", async (rig) => {
  const client = await rig.client(await rig.node());
  await client.publish({ topic: "a", data: "1" });
  for await (const event of await client.subscribe()) if (event.text === "1") break;
  await until(async () => (await client.status()).counters.subscriptions === 0);

  const waiting = (await client.subscribe({ topic: "b" })).next();
  const unawaited = client.publish({ topic: "c", data: "last words" });
  await client.close();
  assert.equal((await waiting).done, true);
  assert.equal((await unawaited).state, "committed");
  await assert.rejects(client.ping(), { code: "closed" });
});

story("a job can be changed, failed, inspected, retried, finished and cancelled", async (rig) => {
  const client = await rig.client(await rig.node());
  const queue = "videos";
  assert.equal((await client.configure({ queue, maxAttempts: 1 })).maxAttempts, 1);
  const other = await client.enqueue({ queue, data: "other" });
  const { job } = await client.enqueue({ queue, data: "draft" });
  await client.modify({ queue, job, priority: 9, data: "final" });

  const [first] = (await client.pull({ queue })).jobs;
  assert.deepEqual([first.job, first.text], [job, "final"]);
  await client.extend({ receipt: first.receipt, lease: 60_000 });
  await client.fail({ receipt: first.receipt, reason: "no codec" });
  assert.equal((await client.peek({ queue, state: "dead" })).jobs[0].reason, "no codec");
  assert.deepEqual(await client.retry({ queue }), { retried: 1 });
  await client.done({ receipt: (await client.pull({ queue })).jobs[0].receipt });

  assert.equal((await client.stats({ queue })).ready, 1);
  await client.cancel({ queue, job: other.job });
  await client.delete({ queue });
  assert.deepEqual((await client.list({ kind: "queues" })).items, []);
});

story("registries answer queries, and an election has one winner", async (rig) => {
  const client = await rig.client(await rig.node());
  const registry = "users";
  await client.register({ registry, set: "Active", ids: ["ann", "joe", "sue"] });
  await client.register({ registry, set: "Banned", ids: ["joe", "sue"] });
  assert.deepEqual(await client.unregister({ registry, set: "Banned", ids: ["sue"] }), {
    removed: 1,
  });
  const where = { and: ["Active", { not: "Banned" }] };
  assert.deepEqual((await client.query({ registry, where })).ids, ["ann", "sue"]);
  assert.equal(await client.count({ registry, where }), 2);

  assert.equal((await client.elect({ name: "boss", candidate: "ann" })).elected, true);
  const loser = await client.elect({ name: "boss", candidate: "joe" });
  assert.deepEqual([loser.elected, loser.leader], [false, "ann"]);
});

story("bad input gets a typed error and leaves the connection as it was", async (rig) => {
  const node = await rig.node({ settings: { "limits/messageBytes": 2000 } });
  const client = await rig.client(node);
  const changes = [];
  client.onState((state) => changes.push(state));
  const refused = (promise, code) =>
    assert.rejects(promise, (error) => error instanceof BlasterError && error.code === code);

  await refused(client.publish({ topic: "a/#", data: "" }), "bad_request");
  await refused(client.publish({ topic: "a", data: "", colour: "red" }), "bad_request");
  await refused(client.publish({ topic: "a", data: { not: "text" } }), "bad_request");
  await refused(client.publish({ topic: "a", data: "😀".slice(0, 1) }), "bad_request");
  await refused(client.publish({ topic: "a", data: "é".repeat(1001) }), "too_large");
  await refused(client.publish({ topic: "a", data: new Uint8Array(5_000_000) }), "too_large");
  await refused(client.publish({ topic: "a", meta: "x".repeat(5_000_000) }), "too_large");
  await refused(client.subscribe({ xpath: "//[" }), "bad_request");
  await refused(client.cancel({ queue: "none", job: "1" }), "not_found");

  await client.publish({ topic: "\\ud83d", data: "é".repeat(1000) });
  assert.deepEqual(changes, []);
});

story("connect takes the first node that answers, and names those that do not", async (rig) => {
  const dead = { url: `ws://127.0.0.1:${await freePort()}` };
  await assert.rejects(connect(dead.url), { code: "unavailable", message: new RegExp(dead.url) });
  assert.equal((await rig.client([dead, await rig.node()])).hello.node, "heron");
});

story("a login is checked, and a client whose user is removed gives up", async (rig) => {
  const node = await rig.node({ users: ["ann", "joe"] });
  await assert.rejects(connect(node.url), { code: "unauthenticated" });
  await assert.rejects(connect(node.url, { user: "ann", password: "no" }), {
    code: "unauthenticated",
  });
  const client = await rig.client(node, { user: "ann", password: PASSWORD });
  const ended = assert.rejects((await client.subscribe()).next(), { code: "unauthenticated" });

  await node.kill();
  await node.setUsers(["joe"]);
  await node.start();
  await ended;
  assert.equal(client.state, "closed");
});

story("over TLS, a node is trusted only if its certificate is", async (rig) => {
  const folder = await rig.folder();
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => path.join(folder, name));
  const request =
    "req -x509 -newkey ed25519 -nodes -subj /CN=heron -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-out", cert, "-keyout", key], {
    stdio: "ignore",
  });
  const node = await rig.node({ settings: { "tls/cert": cert, "tls/key": key } });
  const url = `wss://127.0.0.1:${node.port}`;

  await assert.rejects(connect(url), { code: "unavailable", message: /self.signed/ });
  const client = await rig.client({ url }, { tls: { ca: readFileSync(cert, "utf8") } });
  assert.equal(client.hello.node, "heron");
});

story("`since` starts a subscription in the past", async (rig) => {
  const client = await rig.client(await rig.node());
  await client.publish({ topic: "t", data: "earlier" });
  const events = await client.subscribe({ domain: "", since: 60_000, initial: false });
  assert.equal((await events.next()).value.text, "earlier");
});
