import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { until } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { card, goes, row, shows, tile } from "./helpers.mjs";
import { threeNodes } from "./three-nodes.mjs";

const browser = await launch();
after(() => browser.close());

story("the page says when its node falls silent", async (rig) => {
  const proxy = await rig.proxy(await rig.node());
  const { page } = await visit(rig, browser, `http://127.0.0.1:${proxy.port}/`);
  await tile(page, "Uptime").waitFor();
  proxy.deafen();
  await shows(page.getByRole("alert"), "heron is not answering");
  proxy.cut();
  await goes(page, "this page is out of date");
});

story("the page says when the connection drops, and carries on when it is back", async (rig) => {
  const node = await rig.node();
  const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
  await shows(page, "Waiting for messages");
  await node.kill();
  await shows(page.getByRole("alert"), "The connection to heron is lost");

  await node.start();
  await (await rig.client(node)).publish({ topic: "t", data: "back again" });
  await shows(card(page, "Live tail"), "back again");
  await goes(page, "this page is out of date");
  assert.deepEqual(faults, []);
});

story("what a silent or dead master said last is marked, and the rest goes on", async (rig) => {
  const { frodo, heron } = await threeNodes(rig);
  const client = await rig.client(frodo);
  await client.enqueue({ domain: "RADAR", queue: "far", data: "" });
  await client.enqueue({ domain: "JOBS", queue: "near", data: "" });
  const all = await visit(rig, browser, `${frodo.page}#queues`);
  const one = await visit(rig, browser, `${frodo.page}#queues?domain=RADAR&queue=far`);
  await row(all.page, /^farRADAR1/).waitFor();
  await tile(one.page, /^Ready1$/).waitFor();
  const opacity = () => one.page.locator(".tiles").evaluate((it) => getComputedStyle(it).opacity);

  heron.signal("SIGSTOP");
  await client.enqueue({ domain: "JOBS", queue: "near", data: "" });
  await shows(one.page, "The answer is overdue");
  await until(async () => (await opacity()) !== "1");
  await row(all.page, /^farRADARout of date1/).waitFor();
  await row(all.page, /^nearJOBS2/).waitFor();

  await heron.kill();
  await all.page.reload();
  await shows(card(all.page, "Schedules"), "RADAR:");
  assert.equal(await all.page.getByText("No schedule yet").isVisible(), false);
  await all.page.goto(`${frodo.page}#topics`);
  await shows(card(all.page, "Current values"), "values may be missing");
  await all.page.goBack();
  await heron.start();
  await row(all.page, /^farRADAR1/).waitFor();
  await until(async () => (await opacity()) === "1");
  assert.deepEqual([...all.faults, ...one.faults], []);
});
