import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { clusternode, freePort, master, numbers } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { answer, button, card, goes, row, shows, tile } from "./helpers.mjs";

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

story("Retry all on the last page retries every page, and later deaths are shown", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  await bury(client, 27);
  const { page, faults } = await visit(rig, browser, pageOf(node, "dead"));
  await button(page, "Next").click();
  await row(page, "clip-26").waitFor();
  await Promise.all([answer(page, true), button(page, "Retry all").click()]);
  await shows(page, "Made 27 jobs ready again.");
  await shows(page, "No job is dead");

  const [{ receipt, text }] = (await client.pull({ queue })).jobs;
  await client.fail({ receipt, dead: true });
  await row(page, text).waitFor();
  assert.deepEqual(faults, []);
});

story("a dead job can be inspected and retried", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  await client.enqueue({ queue, data: "clip-1.mp4", maxAttempts: 1, headers: { codec: "av1" } });
  const [{ receipt }] = (await client.pull({ queue })).jobs;
  await client.fail({ receipt, reason: `no codec\n${"at a place\n".repeat(2000)}the last line` });
  const { page, faults } = await visit(rig, browser, `${node.page}#queues`);

  await row(page, queue).getByRole("link", { name: "1", exact: true }).click();
  await row(page, /clip-1.mp4.*no codec/).waitFor();
  await button(page, "clip-1.mp4").click();
  await shows(page.getByRole("dialog"), "av1");
  await shows(page.getByRole("dialog"), "the last line");
  await button(page.getByRole("dialog"), "Retry").click();
  await page.keyboard.press("Escape");
  await shows(page, "No job is dead");
  assert.equal((await client.stats({ queue })).ready, 1);

  await card(page, "Depth over time").locator("polyline").first().waitFor({ state: "attached" });
  client.work({ queue }, () => {});
  await tile(page, /^Workers1$/).waitFor();
  assert.deepEqual(faults, []);
});

story("a job takes a time, a key and a unique value", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  await Promise.all(numbers(3).map((data) => client.enqueue({ queue, data, key: "ann" })));
  const { page, faults } = await visit(rig, browser, pageOf(node, "delayed"), {
    timezoneId: "UTC",
  });
  await tile(page, /^Ready32 behind their keys/).waitFor();

  const year = new Date().getFullYear() + 2;
  await button(page, "New job…").click();
  await page.getByLabel("Or due at").fill(`${year}-03-04T05:06`);
  await page.getByText("More options").click();
  await page.getByLabel("Key").fill("joe");
  await page.getByLabel("Unique value").fill("order-1");
  await button(page, "Enqueue").click();
  await row(page, new RegExp(`joe.*${year} 05:0[56]`)).waitFor();
  const [{ unique }] = (await client.peek({ queue, state: "delayed" })).jobs;
  assert.equal(unique, "order-1");
  assert.deepEqual(faults, []);
});

story("a queue's settings are shown, and only those that were edited change", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  await client.configure({ queue, backoff: 1500 });
  const { page, faults } = await visit(rig, browser, pageOf(node));
  await shows(card(page, "Settings"), "1.5 s, doubling");
  await button(page, "Change…").click();
  await client.configure({ queue, concurrency: 3 });
  await page.getByLabel("Rate").fill("10");
  await page.getByLabel("That period").fill("0.5");
  await button(page, "Save").click();
  await shows(card(page, "Settings"), "10 jobs in any 500 ms");
  const { concurrency, backoff } = await client.configure({ queue });
  assert.deepEqual([concurrency, backoff], [3, 1500]);
  assert.deepEqual(faults, []);
});

story("a schedule is made, and replacing one is confirmed first", async (rig) => {
  const node = await rig.node();
  const { page, faults } = await visit(rig, browser, `${node.page}#queues`);
  await button(page, "New schedule…").click();
  await page.keyboard.type("nightly");
  await page.getByLabel("To queue").fill(queue);
  await page.getByLabel("Cron line").fill("61 2 * * *");
  await page.getByLabel("Time zone").fill("Europe/Berlin");
  await button(page, "Schedule").click();
  await shows(page.getByRole("dialog").locator(".problem"), "61");
  await page.getByLabel("Cron line").fill("30 2 * * *");
  await page.keyboard.press("Enter");
  await row(page, /nightly.*30 2 \* \* \* Europe\/Berlin/).waitFor();
  await shows(page, "Scheduled.");

  await page.getByLabel("Cron line").fill("@hourly");
  await Promise.all([answer(page, false), page.keyboard.press("Enter")]);
  await shows(page, "Nothing has changed");
  assert.deepEqual(faults, []);
});

story("a job's dialog follows it to its result", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const { page, faults } = await visit(rig, browser, pageOf(node));
  await button(page, "New job…").click();
  await page.keyboard.type("clip");
  await page.getByText("More options").click();
  await page.getByLabel("Headers").fill("codec: av1");
  await button(page, "Enqueue").dblclick();
  await button(page, "Follow it").click();
  const dialog = page.getByRole("dialog", { name: /^Job / });
  await dialog.getByLabel("New data").fill("other clip");
  await dialog.getByLabel("New priority").fill("7");
  await button(dialog, "Modify").click();
  await shows(dialog, "Modified.");
  await shows(dialog.locator("pre"), "other clip");

  const { jobs } = await client.pull({ queue, max: 5 });
  assert.deepEqual(
    jobs.map(({ priority, text, headers }) => [priority, text, headers]),
    [[7, "other clip", { codec: "av1" }]],
  );
  await client.extend({ receipt: jobs[0].receipt, progress: "halfway" });
  await shows(dialog, "halfway");
  await goes(dialog, "Cancel job");
  await goes(dialog, "Modified.");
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
  await Promise.all([answer(page, true), button(page, "Delete queue").click()]);
  await shows(page, "No queue yet");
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
  await button(page, "Bucket 2").click();
  await shows(page.getByRole("dialog"), /Bucket2/);
  assert.deepEqual(faults, []);
});

story("the word that there is no such queue comes and goes with the queue", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const { page, faults } = await visit(rig, browser, pageOf(node));
  await shows(page, "There is no queue videos");
  await client.configure({ queue, maxAttempts: 2 });
  await goes(page, "There is no queue videos");
  await client.delete({ queue });
  await shows(page, "There is no queue videos");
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
  await readyLines.first().waitFor({ state: "attached" });

  await avalon.kill();
  await tile(page, /^Ready.*partial/).waitFor();
  const linesBefore = await readyLines.count();
  await Promise.all([answer(page, true), button(page, "Purge").click()]);
  await shows(card(page, "Jobs"), "not in partition 1");
  await page.getByRole("link", { name: "Queues" }).first().click();
  await shows(card(page, "Queues"), "Partition 1 is not counted");
  await page.goBack();
  await avalon.start();
  await readyLines.nth(linesBefore).waitFor({ state: "attached" });
  assert.deepEqual(faults, []);
});
