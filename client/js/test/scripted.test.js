// Orders of events that a real node gives only by chance, played by a scripted one.

import assert from "node:assert/strict";
import { once } from "node:events";

import { WebSocketServer } from "ws";

import { take } from "./support/nodes.js";
import { story } from "./support/story.js";

/** A client of a server that hands each request but `hello` to `script`. */
async function scripted(rig, script) {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  rig.defer(() => server.close());
  server.on("connection", (socket) => {
    const send = (frame) => socket.send(JSON.stringify(frame));
    socket.on("message", (text) => {
      const request = JSON.parse(text);
      const { id, op } = request;
      if (op === "hello") return send({ op: "ok", id, limits: { messageBytes: 1000 } });
      script(request, {
        ok: () => send({ op: "ok", id }),
        refuse: (code) => send({ op: "error", id, code, message: "not now" }),
        event: (fields) => send({ op: "message", sub: request.sub, domain: "D", ...fields }),
        hangUp: () => socket.close(),
      });
    });
  });
  await once(server, "listening");
  return rig.client({ url: `ws://127.0.0.1:${server.address().port}` });
}

story("writes refused for now are retried in order, under their keys", async (rig) => {
  const tries = [];
  const client = await scripted(rig, (request, node) => {
    if (tries.push(request) > 2) node.ok();
    else node.refuse(request.data === "a" ? "unavailable" : "timeout");
  });
  await Promise.all(["a", "b"].map((data) => client.publish({ topic: "t", data })));
  assert.deepEqual(
    tries.map(({ data }) => data),
    ["a", "b", "a", "b"],
  );
  assert.deepEqual(tries.slice(2), tries.slice(0, 2));
  assert.notEqual(tries[0].dedupe, tries[1].dedupe);
});

for (const refusalComesFirst of [true, false]) {
  story(`an overtaken write fails rather than land late (${refusalComesFirst})`, async (rig) => {
    const held = [];
    const client = await scripted(rig, (request, node) => {
      if (held.push(node) !== 2) return;
      const answers = [() => held[0].refuse("unavailable"), () => held[1].ok()];
      for (const answer of refusalComesFirst ? answers : answers.reverse()) answer();
    });
    const [a, b] = ["a", "b"].map((data) => client.publish({ topic: "t", data }));
    await Promise.all([assert.rejects(a, { code: "unavailable" }), b]);
    assert.equal(held.length, 2);
  });
}

story("dirty reads that the master ordered otherwise are corrected after a resume", async (rig) => {
  const value = (data, fields) => ({ topic: "t", data, mid: data, ...fields });
  const client = await scripted(rig, (request, node) => {
    node.ok();
    if (request.since === undefined) {
      for (const data of ["a", "b"]) node.event(value(data, { dirty: true }));
      return node.hangUp();
    }
    ["b", "a", "c"].forEach((data, i) => node.event(value(data, { log: "L", seq: i + 1 })));
  });
  const seen = await take(await client.subscribe(), 4);
  assert.deepEqual(
    seen.map(({ op, text }) => `${op} ${text}`),
    ["message a", "message b", "correct a", "message c"],
  );
});

story("a repeat corrects whatever another publisher put in between", async (rig) => {
  const ours = (topic, fields) => ({ topic, data: topic, mid: topic, route: ["frodo"], ...fields });
  const client = await scripted(rig, (request, node) => {
    node.ok();
    if (request.since === undefined) {
      for (const topic of ["t", "u"]) node.event(ours(topic, { dirty: true }));
      return node.hangUp();
    }
    node.event({ topic: "t", data: "no mid", route: ["heron"], log: "L", seq: 1 });
    node.event({ topic: "u", data: "never echoed", route: ["bilbo"], mid: "3", dirty: true });
    ["t", "u"].forEach((topic, i) => node.event(ours(topic, { log: "L", seq: i + 3 })));
  });
  const seen = await take(await client.subscribe(), 6);
  assert.deepEqual(
    seen.slice(2).map(({ op, text }) => `${op} ${text}`),
    ["message no mid", "message never echoed", "correct t", "correct u"],
  );
});

story("the gap for a log that is gone names that log's domain", async (rig) => {
  const client = await scripted(rig, (request, node) => {
    node.ok();
    if (request.after) return node.event({ op: "gap", domain: "", log: "L", reset: true });
    node.event({ op: "progress", log: "L", seq: 4 });
    node.hangUp();
  });
  const [gap] = await take(await client.subscribe(), 1);
  assert.deepEqual([gap.op, gap.domain], ["gap", "D"]);
});

story("a subscription that the node ends throws after its unread events", async (rig) => {
  const client = await scripted(rig, (request, node) => {
    node.ok();
    if (request.op !== "subscribe") return;
    node.event({ topic: "t", data: "last", log: "L", seq: 1 });
    node.event({ op: "error", code: "forbidden", message: "no more" });
  });
  const events = await client.subscribe();
  assert.equal((await events.next()).value.text, "last");
  await assert.rejects(events.next(), { code: "forbidden", message: "no more" });
});
