import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { numbers, until } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { answer, button, card, row, shows, tile } from "./helpers.mjs";
import { threeNodes } from "./three-nodes.mjs";

const browser = await launch();
after(() => browser.close());

story("a hub shows what its sites send, and since when one is down", async (rig) => {
  const { frodo, heron } = await threeNodes(rig);
  const client = await rig.client(frodo);
  const { page, faults } = await visit(rig, browser, heron.page);
  await until(async () => {
    await client.publish({ domain: "RADAR", topic: "blip", data: "x" });
    return tile(page, /^From other nodes[1-9]/).count();
  });

  await page.getByRole("link", { name: "Fleet" }).click();
  await row(page, /frodo.*up/).waitFor();
  await frodo.kill();
  await row(page, /frodo.*down.*\d\d:\d\d:\d\d/).waitFor();
  await tile(page, /^Down1$/).waitFor();
  assert.deepEqual(faults, []);
});

story("a fleet of 200 is counted, sorted and searched", async (rig) => {
  const node = await rig.node();
  const links = numbers(200).map((n) => {
    const state = n === "150" ? "down" : "up";
    return { node: `ship-${n}`, state, queued: 0, bytesIn: 0, bytesOut: 0, backlog: Number(n) };
  });
  const { page, faults } = await visit(rig, browser, `${node.page}#fleet`);
  await page.routeWebSocket(/ws$/, (socket) => {
    socket.connectToServer().onMessage((text) => {
      socket.send(text.replace('"links":[]', JSON.stringify({ links }).slice(1, -1)));
    });
  });
  await page.reload();
  await tile(page, /^Up199/).waitFor();

  const nodes = card(page, "Nodes");
  const first = nodes.locator("tbody tr").first();
  await button(nodes, "State").click();
  await shows(first, "ship-150");
  await button(nodes, "Waiting there").click();
  await shows(first, "ship-199");
  await page.getByLabel("Search nodes").fill("down");
  await shows(first, "ship-150");
  assert.deepEqual(faults, []);
});

story("the page says when its node falls silent", async (rig) => {
  const proxy = await rig.proxy(await rig.node());
  const { page } = await visit(rig, browser, `http://127.0.0.1:${proxy.port}/`);
  await tile(page, "Uptime").waitFor();
  proxy.deafen();
  await shows(page.getByRole("alert"), "heron is not answering");
  proxy.cut();
  await page.locator("#notice:empty").waitFor({ state: "attached" });
});

story(
  "a publish happens once, with its headers, and its outcome goes with an edit",
  async (rig) => {
    const node = await rig.node();
    const client = await rig.client(node);
    const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
    await page.getByLabel("To topic").fill("t");
    await page.getByText("More options").click();
    await page.getByLabel("Headers").fill("lang de");
    await button(page, "Publish").click();
    await shows(page, '"lang de" is not a header');
    await page.getByLabel("Headers").fill("lang: de\n");
    await page.getByLabel("Meta").fill("<team/>");
    await button(page, "Publish").dblclick({ delay: 100 });
    await shows(page, "Committed");

    const { messages } = await client.get({ topic: "t", history: 10 });
    assert.deepEqual(
      messages.map(({ headers, meta }) => [headers, meta]),
      [[{ lang: "de" }, "<team/>"]],
    );
    await page.getByLabel("To topic").fill("u");
    assert.equal(await page.getByText("Committed").count(), 0);
    assert.deepEqual(faults, []);
  },
);

story("the focus stays on a value that changes, and an old value has its date", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  await client.publish({ topic: "t", data: "first" });
  const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
  const values = card(page, "Current values");
  await button(values, "first").focus();
  await client.publish({ topic: "t", data: "second" });
  await shows(values.locator(":focus"), "second");

  const year = String(new Date().getFullYear());
  assert.equal(await row(values, year).count(), 0);
  await page.clock.setFixedTime(Date.now() + 3 * 86_400_000);
  await row(values, year).waitFor();
  assert.deepEqual(faults, []);
});

story("readers are listed with their lag, and a connection can be ended", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node, { user: "ann" });
  await client.subscribe({ domain: "", durable: "audit" });
  await client.subscribe({ domain: "", group: "billing", durable: "billing" });
  await Promise.all(numbers(7).map((data) => client.publish({ topic: "t", data })));
  const { page, faults } = await visit(rig, browser, `${node.page}#clients`);
  await row(card(page, "Durable subscriptions"), /audit.*ann7/).waitFor();
  await row(card(page, "Consumer groups"), /billing.*177$/).waitFor();

  const dropped = new Promise((resolve) => client.onState(resolve));
  const end = button(row(card(page, "Connections to this node"), "ann"), "End");
  await Promise.all([answer(page, true), end.click()]);
  assert.notEqual(await dropped, "connected");
  assert.deepEqual(faults, []);
});

story("no view is wider than a phone", async (rig) => {
  const { frodo } = await threeNodes(rig);
  const client = await rig.client(frodo);
  const name = "a-long-name-".repeat(10);
  await client.publish({ topic: name, data: name });
  await client.enqueue({ queue: name, data: name });
  await client.register({ registry: name, set: "All", ids: [name] });
  const viewport = { width: 360, height: 720 };
  const { page, faults } = await visit(rig, browser, frodo.page, { viewport });
  const views = ["cluster", "fleet", "topics", "queues", `queues?queue=${name}`, "registries"];
  for (const view of [...views, "clients"]) {
    await page.goto(`${frodo.page}#${view}`);
    await page.reload();
    await page.locator("tbody tr").first().waitFor();
    const tooWide = await page
      .locator("html, .scroll")
      .evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).length);
    assert.equal(tooWide, 0, view);
  }
  assert.deepEqual(faults, []);
});
