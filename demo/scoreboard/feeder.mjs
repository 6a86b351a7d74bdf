// Plays three made-up rugby matches over and over: node feeder.mjs [URL]
// It logs in with the token in BLASTER_TOKEN, if there is one.

import { setTimeout as sleep } from "node:timers/promises";

import { connect } from "../../client/js/src/index.js";

const FIXTURES = [
  ["Herons", "Otters"],
  ["Badgers", "Kestrels"],
  ["Stags", "Pikes"],
];
const POINTS = [3, 5, 7];
const MINUTE_MS = 500;

const client = await connect(process.argv[2], { token: process.env.BLASTER_TOKEN });
console.log(`Feeding scores to ${client.hello.node}. Ctrl-C stops.`);

for (;;) {
  const matches = FIXTURES.map(([home, away]) => ({ home, away, points: [0, 0] }));
  for (let minute = 1; minute <= 80; minute++) {
    for (const match of matches) {
      if (Math.random() < 0.15) match.points[pick(2)] += POINTS[pick(POINTS.length)];
      await client.publish({
        topic: `scores/${match.home}-${match.away}`,
        data: JSON.stringify({ ...match, minute }),
        contentType: "application/json",
      });
    }
    await sleep(MINUTE_MS);
  }
}

/** @param {number} count */
function pick(count) {
  return Math.floor(Math.random() * count);
}
