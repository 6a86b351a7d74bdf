// The JavaScript client under test/integration/client_drivers.py, which says what a driver does.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

import { connect, GiveUp, Snooze } from "../../../client/js/src/index.js";

const words = process.argv.slice(2).map((word) => word.split(/=(.*)/, 2));
const given = Object.fromEntries(words);
const urls = words.filter(([name]) => name === "url").map(([, url]) => url);
const client = await connect(urls, {
  tls: given.ca && { ca: readFileSync(given.ca, "utf8") },
  timeout: given.timeout && Number(given.timeout),
  linger: given.linger && Number(given.linger),
  token: given.tokens && (() => readFileSync(given.tokens, "utf8")),
});

const loop = { lease: Number(given.lease ?? 1500), concurrency: Number(given.jobs ?? 1) };
const subscriptions = new Map();
const unacked = [];
const snoozed = new Set();
let letSlowRead;
const slowMayRead = new Promise((resolve) => (letSlowRead = resolve));

const print = (frame) => console.log(JSON.stringify(frame));
const printError = (to, { code, message }) => print({ op: "error", ...to, code, message });

async function relay(events, sub) {
  if (sub === "slow") await slowMayRead;
  for await (const event of events) {
    unacked.push(event);
    print({ ...event, sub });
  }
}

async function perform(job, { signal, progress }, worker) {
  const note = (what) => print({ op: "message", sub: "worker", data: `${what} ${job.attempt}` });
  note(job.text);
  if (job.text === "throw") throw new Error("it broke");
  if (job.text === "give up") throw new GiveUp("it is hopeless");
  if (job.text === "snooze" && !snoozed.has(job.job) && snoozed.add(job.job)) throw new Snooze(100);
  if (job.text === "stop") await worker.stop();
  if (job.text === "too much") return "x".repeat(5000);
  if (job.text !== "hold" || job.attempt > 1) return `did ${job.text}`;
  for (let percent = 1; percent <= 50; percent++) progress(percent);
  await once(signal, "abort");
  note("lost");
  throw signal.reason;
}

async function obey(op, { sub, ...fields }) {
  if (op === "ping") letSlowRead();
  if (op === "subscribe") {
    const buffer = given.buffer && Number(given.buffer);
    subscriptions.set(sub, await client.subscribe({ ...fields, buffer }));
    relay(subscriptions.get(sub), sub).catch((error) => printError({ sub }, error));
  } else if (op === "ack") {
    const oldest = unacked.findIndex((event) => event.seq === fields.seq);
    await subscriptions.get(sub).ack(unacked.splice(oldest, 1)[0]);
  } else if (op === "worker") {
    const worker = client.work({ ...fields, ...loop }, (...given) => perform(...given, worker));
  } else {
    return client[op](fields);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const { op, id, ...fields } = JSON.parse(line);
  obey(op, fields).then(
    (results) => print({ ...results, op: "ok", id }),
    (error) => printError({ id }, error),
  );
}
await client.close();
