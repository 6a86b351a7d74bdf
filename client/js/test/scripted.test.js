// Orders of events that a real node gives only by chance, played by a scripted one.

import assert from "node:assert/strict";
import { once } from "node:events";

import { WebSocketServer } from "ws";

import { numbers, take, until } from "./support/nodes.js";
import { story } from "./support/story.js";

const LIMITS = { messageBytes: 10_000 };

/** A client of a server that hands each request but the login to `script`. */
async function scripted(rig, script, options = {}) {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  rig.defer(() => server.close());
  server.on("connection", (socket) => {
    const send = (frame) => socket.send(JSON.stringify(frame));
    const serve = (request) => {
      const { id, op } = request;
      if (op === "hello" && request.session) return send({ op: "ok", id, limits: LIMITS });
      script(request, {
        ok: (results) => send({ op: "ok", id, ...results }),
        refuse: (code) => send({ op: "error", id, code, message: "not now" }),
        event: (fields) => send({ op: "message", sub: request.sub, domain: "D", ...fields }),
        hangUp: () => socket.close(),
      });
    };
    socket.on("message", (text, isBinary) => {
      assert(!isBinary, "a script reads no frames");
      for (const line of String(text).split("\n")) serve(JSON.parse(line));
    });
  });
  await once(server, "listening");
  return rig.client({ url: `ws://127.0.0.1:${server.address().port}` }, options);
}

story("a worker goes on after `full`", async (rig) => {
  let pulls = 0;
  const client = await scripted(rig, (request, node) => {
    if (request.op === "pull" && ++pulls === 1) node.refuse("full");
    else node.ok({ jobs: [] });
  });
  const worker = client.work({ queue: "q", onError() {} }, () => {});
  await until(() => pulls === 2);
  await worker.stop();
});

story("jobs that end at once are reported before their slots are filled again", async (rig) => {
  const ops = [];
  const client = await scripted(rig, ({ op }, node) => {
    node.ok({ jobs: ops.push(op) === 2 ? [{ receipt: "a" }, { receipt: "b" }] : [] });
  });
  const worker = client.work({ queue: "q", concurrency: 2 }, () => {});
  await until(() => ops.length >= 4);
  await worker.stop();
  assert.deepEqual(ops.slice(0, 4), ["worker", "pull", "done", "pull"]);
});

story("a handler may copy its context, and replace the signal", async (rig) => {
  const jobs = [{ receipt: "a" }];
  const client = await scripted(rig, ({ op }, node) => {
    node.ok({ jobs: op === "pull" ? jobs.splice(0) : [] });
  });
  const context = await new Promise((resolve) => {
    client.work({ queue: "q" }, (_job, context) => resolve(context));
  });
  assert.ok({ ...context }.signal instanceof AbortSignal);
  assert.equal({ ...context }.signal, context.signal);
  const { signal } = new AbortController();
  context.signal = signal;
  assert.equal({ ...context }.signal, signal);
});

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

story("a resume that starts too early repeats no initial value", async (rig) => {
  let subscribes = 0;
  const client = await scripted(rig, ({ op }, node) => {
    node.ok();
    if (op !== "subscribe") return;
    const initial = ++subscribes === 1;
    for (const seq of initial ? [1, 2] : [2, 3])
      node.event({ topic: `${seq}`, log: "L", seq, initial });
    if (initial) node.hangUp();
  });
  const events = await take(await client.subscribe({ domain: "D" }), 3);
  assert.deepEqual(
    events.map(({ seq }) => seq),
    [1, 2, 3],
  );
});

story("a position is resumed with the time of its own event", async (rig) => {
  const asked = [];
  const client = await scripted(rig, ({ op, after }, node) => {
    node.ok();
    if (op !== "subscribe" || asked.push(after) > 1) return;
    node.event({ log: "L", seq: 2, time: 7 });
    node.event({ log: "M", seq: 1, time: 8 });
    node.event({ op: "progress", log: "M", seq: 2 });
    node.hangUp();
  });
  const start = { log: "K", seq: 1, time: 5 };
  await client.subscribe({ after: [start] });
  await until(() => asked.length === 2);
  assert.deepEqual(asked[1], [start, { log: "L", seq: 2, time: 7 }, { log: "M", seq: 2 }]);
});

story("an inbox outlives a refused publish, but not the loss of its right", async (rig) => {
  let [inboxes, refuse] = [0, undefined];
  const script = ({ op }, node) => {
    if (op === "publish") (refuse = node.refuse)("forbidden");
    else if (op === "inbox" && ++inboxes === 3) node.refuse("forbidden");
    else node.ok();
  };
  const client = await scripted(rig, script, { onError: () => {} });
  const inbox = await client.inbox();
  await client.publishUnconfirmed({ topic: "t", data: "a" });
  await assert.rejects(client.flush(), { code: "forbidden" });
  await client.ping();
  assert.deepEqual([inboxes, inbox.finished], [2, false]);
  refuse("forbidden");
  await assert.rejects(inbox.next(), { code: "forbidden" });
});

story("an inbox that is left while the client reconnects is not left open", async (rig) => {
  let isOpen = false;
  const client = await scripted(rig, ({ op, stop }, node) => {
    if (op === "inbox") isOpen = !stop;
    if (op === "erase") node.hangUp();
    else node.ok();
  });
  const inbox = await client.inbox();
  client.onState((state) => state === "reconnecting" && inbox.close());
  await assert.rejects(client.erase({ topic: "t" }));
  await until(() => client.state === "connected");
  await client.ping();
  assert.equal(isOpen, false);
});

story("a refusal that comes after the flush goes to onError", async (rig) => {
  const heard = [];
  let refuse;
  const script = ({ op }, node) => (op === "publish" ? (refuse = node.refuse) : node.ok());
  const client = await scripted(rig, script, { onError: ({ code }) => heard.push(code) });
  await client.publishUnconfirmed({ topic: "t", data: "a" });
  await client.flush();
  refuse("forbidden");
  await until(() => heard.length > 0);
  assert.deepEqual(heard, ["forbidden"]);
});

story(
  "ephemeral values that have expired are let go, so none is held at the close",
  async (rig) => {
    const ops = new Set();
    const client = await scripted(rig, ({ op }, node) => (ops.add(op), node.ok()));
    const publish = (topic) => client.publish({ topic, ephemeral: true, ttl: 500 });
    await Promise.all(numbers(1024).map(publish));
    const expired = performance.now() + 500;
    await until(() => performance.now() > expired);
    await publish("last");
    await client.erase({ topic: "last" });
    await client.close();
    assert.deepEqual([...ops], ["publish", "erase"]);
  },
);

story("requests that nobody awaits still leave when the client closes", async (rig) => {
  const ops = [];
  const client = await scripted(rig, ({ op }) => ops.push(op));
  const unanswered = Promise.allSettled([client.ping(), client.status()]);
  await client.close();
  await unanswered;
  await until(() => ops.length === 2);
  assert.deepEqual(ops, ["ping", "status"]);
});

story("an unconfirmed publish waits behind a write that is being retried", async (rig) => {
  const tries = [];
  const client = await scripted(rig, ({ op, data }, node) => {
    if (op === "publish" && tries.push(data) === 1) node.refuse("unavailable");
    else node.ok();
  });
  const first = client.publish({ topic: "t", data: "a" });
  await client.ping();
  await client.publishUnconfirmed({ topic: "t", data: "b" });
  await Promise.all([first, client.flush()]);
  assert.deepEqual(tries, ["a", "a", "b"]);
});

story("a write that an unconfirmed publish has overtaken is not retried", async (rig) => {
  const client = await scripted(rig, ({ op, id }, node) => {
    if (op === "ping") node.ok();
    else if (id) node.refuse("unavailable");
  });
  const first = client.publish({ topic: "t", data: "a" });
  await client.publishUnconfirmed({ topic: "t", data: "b" });
  await assert.rejects(first, { code: "unavailable" });
});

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
