import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { clusternode, freePort, master, numbers } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { answer, button, card, row, shows, tile } from "./helpers.mjs";

const browser = await launch();
after(() => browser.close());

const queue = "videos";
const pageOf = (node, state = "ready") => `${node.page}#queues?queue=${queue}&state=${state}`;

async function bury(client, count, reason = "no codec") {
  await Promise.all(numbers(count).map((n) => client.enqueue({ queue, data: `clip-${n}` })));
  const { jobs } = await client.pull({ queue, max: count });
  await Promise.all(jobs.map(({ receipt }) => client.fail({ receipt, reason, dead: true })));
}

story("a double click retries one job, and an emptied page gives way", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const reason = `${"a long story ".repeat(70)}the end`;
  await bury(client, 27, reason);
  const { page, faults } = await visit(rig, browser, pageOf(node, "dead"));
  await shows(card(page, "Jobs"), reason);
  await button(page, "Next").click();

  await row(page, "clip-25").waitFor();
  const { x, y } = await button(page, "Retry").first().boundingBox();
  await page.mouse.click(x + 5, y + 5);
  await row(page, "clip-25").waitFor({ state: "detached" });
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await button(page, "clip-26").click();
  await shows(page.getByRole("dialog"), /^dead$/);
  await page.keyboard.press("Escape");
  assert.equal((await client.stats({ queue })).ready, 1);

  await button(page, "Retry").click();
  await row(page, "clip-0").waitFor();
  assert.deepEqual(faults, []);
});

story("a job's dialog follows it to its result", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const { page, faults } = await visit(rig, browser, pageOf(node));
  await card(page, "Enqueue").getByLabel("Data").fill("clip");
  await button(page, "Enqueue").dblclick();
  await button(page, "clip").click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("New priority").fill("7");
  await button(dialog, "Modify").click();
  await shows(dialog, "Modified.");

  const { jobs } = await client.pull({ queue, max: 5 });
  assert.deepEqual(
    jobs.map(({ priority }) => priority),
    [7],
  );
  await client.extend({ receipt: jobs[0].receipt, progress: "halfway" });
  await shows(dialog, "halfway");
  await client.done({ receipt: jobs[0].receipt, data: "clip.webm" });
  await shows(dialog, "clip.webm");
  assert.deepEqual(faults, []);
});

story("a queue is paused, and what destroys is confirmed first", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  await Promise.all(numbers(3).map((n) => client.enqueue({ queue, data: `clip-${n}` })));
  const { page, faults } = await visit(rig, browser, pageOf(node));
  await button(page, "Pause").click();
  await button(page, "Resume").waitFor();
  assert.deepEqual((await client.pull({ queue })).jobs, []);

  await Promise.all([answer(page, false), button(page, "Purge").click()]);
  await button(page, "clip-1").click();
  await Promise.all([answer(page, true), button(page, "Cancel job").click()]);
  await shows(page.getByRole("dialog"), "not in the queue");
  await page.keyboard.press("Escape");
  await Promise.all([answer(page, true), button(page, "Purge").click()]);
  await shows(page, "Removed 2 jobs.");
  assert.deepEqual(faults, []);
});

story("all queues are searched and sorted, and a schedule can be ended", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  await Promise.all(numbers(120).map((n) => client.enqueue({ queue: `q${n}`, data: "" })));
  await client.enqueue({ queue: "q99", data: "" });
  await client.schedule({ name: "nightly", queue, data: "", cron: "0 3 * * *" });
  const { page, faults } = await visit(rig, browser, `${node.page}#queues`);
  const queues = card(page, "Queues");
  const first = queues.locator("tbody tr").first();
  await shows(first, /^q0$/);
  await button(queues, "Ready").click();
  await shows(first, /^q99$/);
  await page.getByLabel("Search queues").fill("Q117");
  await shows(first, /^q117$/);

  await row(card(page, "Schedules"), /nightly.*videos.*0 3 \* \* \*/).waitFor();
  await Promise.all([answer(page, true), button(page, "End").click()]);
  await shows(page, "No schedule yet");
  assert.deepEqual(faults, []);
});

story("a typed domain is used, and a queue that is elsewhere is pointed to", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  await client.enqueue({ domain: "FILM", queue, data: "" });
  await client.buckets({ domain: "FILM", queue: "shards", count: 3 });
  const { page, faults } = await visit(rig, browser, `${node.page}#queues`);
  await page.getByLabel("Domain").selectOption("Another…");
  await page.getByLabel("Its name").fill("TV");
  await page.getByLabel("Queue name").fill(queue);
  await page.keyboard.press("Enter");
  await shows(page, "There is no queue videos in TV.");
  await page.getByRole("link", { name: "FILM" }).click();
  await tile(page, /^Ready1$/).waitFor();

  await page.goto(`${node.page}#queues?domain=FILM&queue=shards`);
  await button(page, "Bucket 2").waitFor();
  assert.deepEqual(faults, []);
});

story("counts without a partition are marked, and the chart has a gap", async (rig) => {
  const ports = { heron: await freePort(), avalon: await freePort() };
  const properties = Object.entries(ports)
    .map(([id, port], i) => clusternode(id, port, master("JOBS", `partition='${i}'`)))
    .join("");
  const heron = await rig.node({ port: ports.heron, properties });
  const avalon = await rig.node({ id: "avalon", port: ports.avalon, properties });
  await (await rig.client(heron)).enqueue({ domain: "JOBS", queue, data: "" });
  const { page, faults } = await visit(rig, browser, `${pageOf(heron)}&domain=JOBS`);
  const readyLines = card(page, "Depth over time").locator(".trace.info");
  await readyLines.waitFor({ state: "attached" });

  await avalon.kill();
  await tile(page, /^Ready.*partial/).waitFor();
  await page.getByRole("link", { name: "Queues" }).first().click();
  await shows(card(page, "Queues"), "Partition 1 is not counted");
  await page.goBack();
  await avalon.start();
  await readyLines.nth(1).waitFor({ state: "attached" });
  assert.deepEqual(faults, []);
});
