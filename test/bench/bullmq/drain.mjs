// Fills a queue, and times one worker that drains it: through Blaster's client, or BullMQ. Both
// decode each payload as JSON, keep nothing of a finished job, and are timed until the server has
// confirmed the last.

import { Queue, Worker } from "bullmq";

import { connect } from "../../../client/js/src/index.js";

/**
 * @typedef {{n: number, text: string}} Payload
 *
 * @typedef {object} Library
 * @property {(payloads: Payload[]) => Promise<unknown>} enqueue
 * @property {(handle: (payload: Payload) => void) => void} work
 * @property {() => Promise<number>} unfinished
 */

const BATCH = 1000;
const QUEUE = "bench";

const options = Object.fromEntries(process.argv.slice(2).map((word) => word.split("=")));
const concurrency = Number(options.concurrency);
const text = "x".repeat(Number(options.bytes) - '{"n":10000,"text":""}'.length);

/** @returns {Promise<Library>} */
async function blaster() {
  const client = await connect(`ws://127.0.0.1:${options.port}`);
  return {
    enqueue: (payloads) =>
      Promise.all(
        payloads.map((one) => client.enqueue({ queue: QUEUE, data: JSON.stringify(one) })),
      ),
    work(handle) {
      client.work({ queue: QUEUE, concurrency }, async (job) => {
        handle(JSON.parse(job.text));
      });
    },
    async unfinished() {
      const { ready, leased, delayed, dead } = await client.stats({ queue: QUEUE });
      return ready + leased + delayed + dead;
    },
  };
}

/** @returns {Library} */
function bullmq() {
  const connection = { host: "127.0.0.1", port: Number(options.port) };
  const queue = new Queue(QUEUE, { connection, defaultJobOptions: { removeOnComplete: true } });
  return {
    enqueue: (payloads) => queue.addBulk(payloads.map((data) => ({ name: "job", data }))),
    work(handle) {
      new Worker(QUEUE, async (job) => handle(job.data), { connection, concurrency });
    },
    unfinished: () => queue.getJobCountByTypes("waiting", "active", "delayed", "failed"),
  };
}

const library = options.protocol === "redis" ? bullmq() : await blaster();
const warm = Number(options.warm_jobs);
const total = warm + Number(options.jobs);
for (let first = 0; first < total; first += BATCH) {
  const length = Math.min(BATCH, total - first);
  await library.enqueue(Array.from({ length }, (_, at) => ({ n: first + at, text })));
}

const seen = new Set();
let start = 0;
await new Promise((resolve) =>
  library.work((payload) => {
    if (payload.text !== text || seen.has(payload.n)) {
      console.error(`job ${payload.n} is damaged or repeated`);
      process.exit(1);
    }
    seen.add(payload.n);
    if (seen.size === warm) start = performance.now();
    if (seen.size === total) resolve(undefined);
  }),
);
while ((await library.unfinished()) > 0);
console.log(JSON.stringify({ rate: ((total - warm) * 1000) / (performance.now() - start) }));
process.exit(0);
