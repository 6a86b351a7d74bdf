// One end of a run, through Blaster's JavaScript client or the npm package nats. drive.py describes
// the roles. Both libraries take and give strings, as in a program that sends JSON, and both
// subscribers read with `for await`. With callback=1 that of nats takes a callback, which is faster.

import { writeSync } from "node:fs";

import * as nats from "nats";

import { connect } from "../../../client/js/src/index.js";

/**
 * @typedef {(topic: string, payload: string) => void} Receive
 *
 * @typedef {object} Publisher
 * @property {(topic: string, payload: string) => Promise<unknown> | void} publish
 * @property {() => Promise<unknown>} flush
 *
 * @typedef {object} Library
 * @property {string} separator Divides a topic's levels.
 * @property {() => Promise<Publisher>} publisher
 * @property {(receive: Receive) => Promise<void>} subscribe
 */

const CONFIRMED_IN_FLIGHT = 1000;
const NATS_TIMEOUT_MS = 30_000;

const options = Object.fromEntries(process.argv.slice(2).map((word) => word.split("=")));
const confirmed = options.confirmed === "1";
const step = Number(options.step);

/** @type {Library} */
const blasterLibrary = {
  separator: "/",

  async publisher() {
    const client = await connect(options.url);
    return {
      publish: confirmed
        ? (topic, data) => client.publish({ topic, data, persistent: false })
        : (topic, data) => client.publishUnconfirmed({ topic, data }),
      flush: () => client.flush(),
    };
  },

  async subscribe(receive) {
    const client = await connect(options.url);
    const events = await client.subscribe({ domain: "", topic: "bench/#" });
    void (async () => {
      for await (const event of events) {
        if (event.op !== "message") throw new Error(`in place of a message came ${event.op}`);
        receive(event.topic, event.text);
      }
    })();
  },
};

const connectToNats = () => nats.connect({ servers: options.url, noAsyncTraces: true });

/** @type {Library} */
const natsLibrary = {
  separator: ".",

  async publisher() {
    const connection = await connectToNats();
    const flush = () => connection.flush();
    if (!confirmed) return { publish: (topic, data) => connection.publish(topic, data), flush };
    const stream = { name: "bench", subjects: ["bench.>"], storage: nats.StorageType.Memory };
    await (await connection.jetstreamManager()).streams.add(stream);
    const jetStream = connection.jetstream({ timeout: NATS_TIMEOUT_MS });
    return { publish: (topic, data) => jetStream.publish(topic, data), flush };
  },

  async subscribe(receive) {
    const connection = await connectToNats();
    /** @type {nats.SubOpts<nats.Msg>["callback"]} */
    const callback = (error, message) => {
      if (error) throw error;
      receive(message.subject, message.string());
    };
    const messages = connection.subscribe("bench.>", options.callback ? { callback } : {});
    void (async () => {
      if (options.callback) return;
      for await (const message of messages) receive(message.subject, message.string());
    })();
    await connection.flush();
  },
};

const library = options.library === "nats" ? natsLibrary : blasterLibrary;
const topics = Array.from({ length: Number(options.topics) }, (_, i) =>
  ["bench", "sensor", i].join(library.separator),
);

/** @param {number} number */
function topicOf(number) {
  return topics[(Math.imul(number, 2654435761) >>> 8) % topics.length];
}

/** @param {number} number */
function payloadOf(number) {
  return '{"n":"' + String(number).padStart(10, "0") + options.payload_end;
}

async function publish() {
  const publisher = await library.publisher();
  /** @type {(Promise<unknown> | void)[]} */
  const answers = [];
  let sent = 0;
  for await (const steps of process.stdin) {
    for (const end = sent + steps.length * step; sent < end; sent++) {
      const slot = sent % CONFIRMED_IN_FLIGHT;
      if (confirmed) await answers[slot];
      const result = publisher.publish(topicOf(sent), payloadOf(sent));
      if (confirmed) answers[slot] = result;
      else if (result) await result;
    }
  }
  await Promise.all(answers);
  await publisher.flush();
}

async function subscribe() {
  const reportProgress = () => writeSync(1, ".");
  let received = 0;
  await library.subscribe((topic, payload) => {
    if (topic !== topicOf(received) || payload !== payloadOf(received)) {
      console.error(`in place of message ${received} came "${payload}" on "${topic}"`);
      process.exit(1);
    }
    if (++received % step === 0) reportProgress();
  });
  reportProgress();
  await new Promise((resolve) => process.stdin.on("end", resolve).resume());
}

await (options.role === "publish" ? publish() : subscribe());
process.exit(0);
