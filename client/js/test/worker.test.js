import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { BlasterError } from "../src/errors.js";
import { numbers, PASSWORD, until } from "./support/nodes.js";
import { story } from "./support/story.js";

const queue = "videos";

async function counts(client) {
  const { ready, leased, dead, workers } = await client.stats({ queue });
  return { ready, leased, dead, workers };
}

story("a worker holds only the jobs that it runs, and finishes them when stopped", async (rig) => {
  const client = await rig.client(await rig.node());
  await Promise.all(numbers(5).map((data) => client.enqueue({ queue, data, priority: +data })));
  const running = new Map();
  const worker = client.work(
    { queue, concurrency: 2 },
    (job) => new Promise((finish) => running.set(job.text, finish)),
  );
  await until(() => running.size === 2);
  assert.deepEqual([...running.keys()], ["4", "3"]);
  assert.deepEqual(await counts(client), { ready: 3, leased: 2, dead: 0, workers: 1 });

  const stopped = worker.stop();
  for (const finish of running.values()) finish();
  await stopped;
  assert.deepEqual(await counts(client), { ready: 3, leased: 0, dead: 0, workers: 0 });
});

story("of jobs that end together, one with a stale lease costs the others nothing", async (rig) => {
  const client = await rig.client(await rig.node());
  await Promise.all(numbers(3).map((data) => client.enqueue({ queue, data })));
  const running = [];
  const errors = [];
  const onError = (error, job) => errors.push([error.code, job.text]);
  const worker = client.work(
    { queue, concurrency: 3, onError },
    (job) => new Promise((finish) => running.push({ job, finish })),
  );
  await until(() => running.length === 3);
  await client.fail({ receipt: running[1].job.receipt, dead: true });

  const stopped = worker.stop();
  for (const { finish } of running) finish();
  await stopped;
  assert.deepEqual(errors, [["stale_lease", "1"]]);
  assert.deepEqual(await counts(client), { ready: 0, leased: 0, dead: 1, workers: 0 });
});

story("a job that outlasts its lease is kept by its worker", async (rig) => {
  const client = await rig.client(await rig.node());
  const lease = 3000;
  const attempts = [];
  const worker = client.work({ queue, lease, concurrency: 2 }, async (job, { signal }) => {
    await sleep(1.5 * lease);
    attempts.push([job.attempt, signal.aborted]);
  });
  await client.enqueue({ queue, data: "long" });
  await until(() => attempts.length > 0);
  await worker.stop();
  assert.deepEqual(attempts, [[1, false]]);
});

story("a JSON value that a handler returns is the result, and nothing else is", async (rig) => {
  const client = await rig.client(await rig.node());
  const circle = {};
  circle.self = circle;
  const values = [{ total: 3 }, new Uint8Array([255]), new Map(), circle];
  const errors = [];
  client.work({ queue, onError: (error) => errors.push(error) }, (job) => values[job.json()]);
  const results = [];
  for (const data of numbers(values.length)) {
    const { job } = await client.enqueue({ queue, data });
    results.push(await client.result({ queue, job, wait: 10_000 }));
  }
  assert.deepEqual(
    results.map(({ state, data }) => [state, data]),
    ['{"total":3}', values[1], "", ""].map((data) => ["done", data]),
  );
  assert.match(String(await until(() => errors[0])), /circular/);
});

story("no value that a handler returns fails its job, or runs it again", async (rig) => {
  const client = await rig.client(await rig.node());
  const { messageBytes } = client.hello.limits;
  const throwing = (error) => ({
    toJSON() {
      throw error;
    },
  });
  const values = [
    "x".repeat(messageBytes + 1),
    "\0".repeat(messageBytes),
    "\ud800",
    new Uint8Array(messageBytes + 1),
    numbers(40).reduce((inner) => [inner, inner], []),
    numbers(100_000).reduce((inner) => [inner], []),
    new Array(2 ** 28),
    { body: new Uint8Array(2 ** 26) },
    { total: 1n },
    { toJSON() {} },
    throwing(null),
    throwing(new BlasterError("forbidden", "no")),
    1n,
    Symbol(),
    () => {},
    new Error("returned"),
  ];
  const runs = [];
  const states = [];
  client.onState((state) => states.push(state));
  client.work({ queue, onError() {} }, (job) => (runs.push(job.text), values[job.json()]));
  for (const data of numbers(values.length)) {
    const { job } = await client.enqueue({ queue, data });
    assert.equal((await client.result({ queue, job, wait: 10_000 })).state, "done", data);
  }
  assert.deepEqual([runs, states], [numbers(values.length), []]);
});

story("a handler that throws fails the job, with its message as the reason", async (rig) => {
  const client = await rig.client(await rig.node());
  await client.enqueue({ queue, data: "broken", maxAttempts: 2 });
  const attempts = [];
  const onError = (error, job) => attempts.push(job.attempt);
  client.work({ queue, retryDelay: () => 0, onError }, () => {
    throw new Error(`no codec ${"😀".repeat(5000)}`);
  });
  await until(() => attempts.length === 2);
  assert.deepEqual(attempts, [1, 2]);
  assert.match((await client.peek({ queue, state: "dead" })).jobs[0].reason, /no codec 😀/);
});

story("a connection that stays lost aborts the handler, and the worker goes on", async (rig) => {
  const node = await rig.node();
  const proxy = await rig.proxy(node);
  const client = await rig.client(proxy, { linger: 300 });
  const observer = await rig.client(node);
  const errors = [];
  const fences = [];
  const onError = (error, job) => job && errors.push(error.code);
  const worker = client.work({ queue, onError }, async (job, { signal }) => {
    if (fences.push(job.fence) > 1) return;
    await proxy.outage(async () => {
      await once(signal, "abort");
      await until(async () => (await counts(observer)).ready === 1);
    });
    signal.throwIfAborted();
  });
  await client.enqueue({ queue, data: "x" });
  await until(() => fences.length === 2);
  await worker.stop();
  assert(fences[1] > fences[0]);
  assert.deepEqual(errors, ["stale_lease"]);
  assert.deepEqual(await counts(client), { ready: 0, leased: 0, dead: 0, workers: 0 });
});

story("running jobs, pulled jobs, leaderships and ids outlast a blink", async (rig) => {
  const node = await rig.node();
  const proxy = await rig.proxy(node);
  const [client, rival] = [await rig.client(proxy, { linger: 1500 }), await rig.client(node)];
  for (const data of numbers(2)) await client.enqueue({ queue, data });
  await client.pull({ queue });
  await client.elect({ name: "boss", candidate: "ann" });
  await client.register({ registry: "r", set: "s", ids: ["ann"], ephemeral: true });
  let running;
  client.work({ queue }, (job, { signal }) => new Promise((end) => (running = { signal, end })));
  await until(() => running);
  proxy.cut();
  assert.deepEqual((await rival.pull({ queue, wait: 3000 })).jobs, []);
  assert.equal((await rival.elect({ name: "boss" })).leader, "ann");
  assert.equal(await rival.count({ registry: "r", where: "s" }), 1);
  assert(!running.signal.aborted);
  running.end();
  await client.close();
  assert.equal((await rival.pull({ queue, wait: 1000 })).jobs.length, 1);
});

story("a client with no room for requests still keeps, reports and unsubscribes", async (rig) => {
  const node = await rig.node();
  const [client, observer] = [await rig.client(node, { maxPending: 1 }), await rig.client(node)];
  const events = await client.subscribe();
  const { job } = await observer.enqueue({ queue });
  client.work({ queue, onError() {} }, async (_job, { signal, progress }) => {
    client.pull({ queue: "empty", wait: 60_000 }).catch(() => {});
    progress(1);
    await until(async () => (await observer.result({ queue, job })).progress === 1);
    await events.close();
    return signal.aborted;
  });
  assert.equal((await observer.result({ queue, job, wait: 10_000 })).text, "false");
  assert.equal((await observer.status()).counters.subscriptions, 0);
});

story("a retry delay need not be a whole number", async (rig) => {
  const client = await rig.client(await rig.node());
  await client.enqueue({ queue, data: "x" });
  let attempt = 0;
  client.work({ queue, retryDelay: () => 10.5, onError() {} }, (job) => {
    if ((attempt = job.attempt) === 1) throw new Error("once");
  });
  await until(() => attempt === 2);
});

story("a worker without the right to pull ends with that error", async (rig) => {
  const node = await rig.node({ users: ["ann"], settings: { "security/write[ann]": "OTHER" } });
  const client = await rig.client(node, { user: "ann", password: PASSWORD });
  await assert.rejects(client.work({ queue }, () => {}).finished, { code: "forbidden" });
});

story("the bucket loop visits each bucket in order, iteration after iteration", async (rig) => {
  const client = await rig.client(await rig.node());
  const visits = [];
  const options = { queue: "scan", count: 3, period: 500 };
  const worker = await client.workBuckets(options, (job) => visits.push(job));
  await until(() => visits.length >= 6);
  await worker.stop();
  assert.deepEqual(
    visits.slice(0, 6).map(({ bucket }) => bucket),
    [0, 1, 2, 0, 1, 2],
  );
  assert(visits[3].iteration > visits[0].iteration);
});

story("two workers share a client, and one goes on when the other stops", async (rig) => {
  const client = await rig.client(await rig.node());
  const handled = [];
  const [first, second] = ["first", "second"].map((name) =>
    client.work({ queue }, () => handled.push(name)),
  );
  await until(async () => (await counts(client)).workers === 1);
  await first.stop();
  assert.equal((await counts(client)).workers, 1);
  await client.enqueue({ queue, data: "x" });
  await until(() => handled.length > 0);
  await second.stop();
  assert.deepEqual(handled, ["second"]);
});

story("a handler may wait for stop and close in any way, and others still wait", async (rig) => {
  const node = await rig.node();
  const observer = await rig.client(node);
  const ways = [
    (worker) => worker.stop(),
    (worker) => new Promise((resolve) => setTimeout(() => worker.stop().then(resolve))),
    (worker, client) => client.ping().then(() => client.close()),
    async (worker, client) => {
      await client.ping();
      await Promise.allSettled([worker.stop(), client.close()]);
    },
  ];
  for (const way of ways) {
    const client = await rig.client(node);
    const { job } = await client.enqueue({ queue: "q" });
    let begin;
    const began = new Promise((resolve) => (begin = resolve));
    const worker = client.work({ queue: "q" }, async () => {
      await way(worker, client);
      begin();
      await new Promise((resolve) => setTimeout(resolve, 50));
      return "result";
    });
    await began;
    await worker.stop();
    assert.equal((await observer.result({ queue: "q", job })).text, "result");
  }
});
