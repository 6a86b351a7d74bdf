// The client in Chromium, which shows nothing of a WebSocket message until it is whole.

import assert from "node:assert/strict";

import { launch } from "./support/browser.js";
import { story } from "./support/story.js";

/** A page with a `client`, whose connections go through `line`, and the `states` that it has had. */
async function pageBehind(rig, line, options) {
  const browser = await launch();
  rig.defer(() => browser.close());
  const page = await browser.newPage();
  const source = (route) =>
    new URL(`..${new URL(route.request().url()).pathname}`, import.meta.url);
  await page.route("**/src/*.js", (route) => route.fulfill({ path: source(route).pathname }));
  await page.goto(`http://127.0.0.1:${line.port}/healthz`);
  await page.evaluate(
    async ([url, options]) => {
      const { connect } = await import("/src/index.js");
      globalThis.client = await connect(url, options);
      globalThis.states = [];
      globalThis.client.onState((state) => globalThis.states.push(state));
    },
    [line.url, options],
  );
  return page;
}

story("in a browser, a long transfer is no silence, but a dead line is", async (rig) => {
  const node = await rig.node();
  const line = await rig.proxy(node);
  line.bytesPerTick = 3300; // So each transfer takes 3.6 s, and 3 s of silence are too much.
  const page = await pageBehind(rig, line, { heartbeat: 1000, timeout: 2500 });
  const outcome = await page.evaluate(async () => {
    const { client, states } = globalThis;
    const data = "é😀".repeat(100_000);
    await client.publish({ topic: "t", data });
    const { messages } = await client.get({ topic: "t" });
    const events = await client.subscribe({ topic: "t" });
    const { value } = await events.next();
    return [messages[0].data === data, value.data === data, states];
  });
  assert.deepEqual(outcome, [true, true, []]);

  line.mute();
  await page.waitForFunction(() => globalThis.states.includes("reconnecting"));
});

story("in a browser, messages of any size arrive whole", async (rig) => {
  const node = await rig.node();
  const page = await pageBehind(rig, node);
  const wrong = await page.evaluate(async () => {
    const { client } = globalThis;
    const events = await client.subscribe({ topic: "t" });
    // Around the sizes at which a frame's head grows, a message is cut, and a payload is shared.
    const sizes = [8100, 65_450].flatMap((from) => Array.from({ length: 260 }, (_, i) => from + i));
    const wrong = [];
    for (const size of [...sizes, 2 ** 20]) {
      await client.publish({ topic: "t", data: "x".repeat(size), persistent: false });
      if ((await events.next()).value.data !== "x".repeat(size)) wrong.push(size);
    }
    return wrong;
  });
  assert.deepEqual(wrong, []);
});

story("in a browser, stop and close wait for a job that outlasts its lease", async (rig) => {
  const node = await rig.node();
  const observer = await rig.client(node);
  for (const way of ["stop", "close"]) {
    const page = await pageBehind(rig, node);
    const { job } = await observer.enqueue({ queue: "q" });
    await page.evaluate(async (way) => {
      const { client } = globalThis;
      const { promise: began, resolve: begin } = Promise.withResolvers();
      const worker = client.work({ queue: "q", lease: 1000 }, async (job) => {
        begin();
        await new Promise((resolve) => setTimeout(resolve, 1500));
        return `attempt ${job.attempt}`;
      });
      await began;
      await (way === "stop" ? worker.stop() : client.close());
    }, way);
    await page.close();
    assert.equal((await observer.result({ queue: "q", job })).text, "attempt 1");
  }
});
