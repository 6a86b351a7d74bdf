// node screenshots.mjs FOLDER: every view of a busy three-node cluster, light and dark, and on a phone.

import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { numbers, Rig } from "../../client/js/test/support/nodes.js";
import { threeNodes } from "./three-nodes.mjs";

const folder = process.argv[2] ?? ".";
const LOOKS = {
  light: { colorScheme: "light", viewport: { width: 1200, height: 620 } },
  dark: { colorScheme: "dark", viewport: { width: 1200, height: 620 } },
  phone: { colorScheme: "light", viewport: { width: 360, height: 720 } },
};
const VIEWS = {
  cluster: ["#cluster", 20_000],
  fleet: ["#fleet", 2000],
  topics: ["#topics?topic=%23&domain=SCORES", 4000],
  queues: ["#queues", 8000],
  queue: ["#queues?domain=JOBS&queue=videos&state=dead", 8000],
  registries: ["#registries?domain=JOBS&registry=users", 1000],
  clients: ["#clients", 2000],
};

/** Radar blips, scores and jobs in waves, until the rig ends. */
async function makeTraffic(rig, { heron, frodo, bilbo }) {
  const [atHeron, atFrodo, atBilbo] = await Promise.all(
    [heron, frodo, bilbo].map((it) => rig.client(it)),
  );
  const domain = "JOBS";
  await atFrodo.register({
    domain,
    registry: "users",
    set: "Active",
    ids: numbers(60).map((n) => `user-${n}`),
  });
  await atFrodo.elect({ domain, name: "billing", candidate: "worker-2", lease: 600_000 });
  await atFrodo.configure({ domain, queue: "videos", rate: 50, backoff: 2000, timeLimit: 60_000 });
  await atFrodo.schedule({ domain, name: "digest", queue: "mail", data: "", cron: "30 6 * * *" });
  await atFrodo.subscribe({ domain: "SCORES", durable: "archive" });
  await atFrodo.subscribe({ domain: "SCORES", group: "tickers", durable: "tickers" });
  atBilbo.work(
    { domain, queues: ["videos", "mail"], concurrency: 3, onError() {} },
    async (job) => {
      await sleep(200);
      if (job.text.includes("7.")) throw new Error("unsupported codec");
    },
  );
  for (const client of [atFrodo, atBilbo]) {
    void (async () => {
      for await (const event of await client.subscribe({ domain: "RADAR" })) void event;
    })();
  }
  let tick = 0;
  const timer = setInterval(() => {
    const wave = 1.3 + Math.sin(++tick / 25);
    for (const n of numbers(Math.round(20 * wave))) {
      const blip = {
        domain: "RADAR",
        topic: `track/${n}`,
        data: "x".repeat(180),
        persistent: false,
      };
      [atBilbo, atFrodo, atBilbo, atHeron][n % 4].publish(blip);
    }
    if (tick % 3 === 0) {
      const data = JSON.stringify({ home: tick % 31, away: tick % 17 });
      atFrodo.publish({ domain: "SCORES", topic: `rugby/match-${tick % 7}`, data });
    }
    for (const n of numbers(Math.round(1.3 * wave))) {
      const queue = n === "1" ? "mail" : "videos";
      atFrodo.enqueue({ domain, queue, data: `clip-${tick}.mp4`, maxAttempts: 1 });
    }
  }, 100);
  rig.defer(() => clearInterval(timer));
}

let finish;
const rig = new Rig({ after: (cleanup) => (finish = cleanup) });
try {
  const nodes = await threeNodes(rig);
  await makeTraffic(rig, nodes);
  const browser = await launch();
  rig.defer(() => browser.close());
  const { page } = await visit(rig, browser, nodes.frodo.page);
  for (const [name, [hash, watchMs]] of Object.entries(VIEWS)) {
    await page.setViewportSize(LOOKS.light.viewport);
    await page.goto(nodes.frodo.page + hash);
    if (name === "registries") {
      await page.getByLabel("Where").fill("Active");
      await page.keyboard.press("Enter");
    }
    await sleep(watchMs);
    for (const [look, { colorScheme, viewport }] of Object.entries(LOOKS)) {
      await page.setViewportSize(viewport);
      await page.emulateMedia({ colorScheme });
      await page.screenshot({
        path: path.join(folder, `${name}-${look}.png`),
        fullPage: true,
      });
    }
  }
} finally {
  await finish();
}
