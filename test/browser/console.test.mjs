import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, visit } from "../../client/js/test/support/browser.js";
import {
  clusternode,
  freePort,
  master,
  numbers,
  PASSWORD,
  until,
} from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { button, card, row, shows } from "./helpers.mjs";
import { threeNodes } from "./three-nodes.mjs";

const MARKUP = `<img src=x onerror="document.title='owned'"><b>bold`;

const browser = await launch();
after(() => browser.close());

story(
  "the cluster view shows masters, dirty reads, rates, and a dead link's backlog",
  async (rig) => {
    const { frodo, heron } = await threeNodes(rig);
    const client = await rig.client(frodo);
    const { page, faults } = await visit(rig, browser, frodo.page);

    const map = page.getByRole("img", { name: "Map of the cluster" });
    await map.locator(".box", { hasText: /^heron.*master of RADAR/s }).waitFor();
    await map.locator(".box", { hasText: /^bilbo/ }).waitFor();
    await row(card(page, "Domains"), /RADAR.*dirty reads.*heron.*heron.*1/).waitFor();
    await until(async () => {
      await client.publish({ domain: "RADAR", topic: "blip", data: "x".repeat(10_000) });
      return row(card(page, "Links"), /heron.*up.*kB\/s/).count();
    });

    await heron.kill();
    await Promise.all(
      numbers(7).map((data) => client.publish({ domain: "RADAR", topic: "t", data })),
    );
    await row(card(page, "Links"), /heron.*down/).waitFor();
    await shows(map, "7 waiting");
    assert.deepEqual(faults, []);
  },
);

story("what is published by keyboard shows in the tail and among the values", async (rig) => {
  const node = await rig.node();
  const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
  await shows(page, "No topic here has a value");
  await shows(page, "Waiting for messages");

  await page.getByLabel("To topic").fill("scores/final");
  await page.keyboard.press("Tab");
  await page.keyboard.type("We win");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await shows(card(page, "Publish"), "Committed");
  await shows(card(page, "Live tail"), "We win");
  await row(card(page, "Current values"), /scores\/final.*We win/).waitFor();

  await page.getByLabel("To topic").fill("scores/#");
  await button(page, "Publish").click();
  await card(page, "Publish").locator(".problem:not(:empty)").waitFor();

  await page.getByLabel("Topic filter").fill("weather/#");
  await page.keyboard.press("Enter");
  await shows(page, "No topic here has a value");
  assert.deepEqual(faults, []);
});

story("many topics are paged and the tail of a firehose has its newest", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
  await shows(page, "Waiting for messages");
  const data = "x".repeat(500);
  await Promise.all(
    numbers(3000).map((n) =>
      client.publish({ topic: `t/${n.padStart(4, "0")}`, data, persistent: false }),
    ),
  );

  await shows(page, "these are the newest");
  await shows(card(page, "Live tail").getByRole("listitem").first(), "t/2999");
  assert.equal(await card(page, "Live tail").getByRole("listitem").count(), 100);
  const values = card(page, "Current values");
  await shows(values, "t/0024");
  await button(values, "Next").click();
  await shows(values, "t/0025");
  assert.equal(await values.locator("tbody tr").count(), 25);
  assert.deepEqual(faults, []);
});

story("a dead job can be inspected and retried", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const queue = "videos";
  await client.enqueue({ queue, data: "clip-1.mp4", maxAttempts: 1, headers: { codec: "av1" } });
  const [{ receipt }] = (await client.pull({ queue })).jobs;
  await client.fail({ receipt, reason: "no codec" });
  const { page, faults } = await visit(rig, browser, `${node.page}#queues`);

  await row(page, queue).getByRole("link", { name: "1", exact: true }).click();
  await row(page, /clip-1.mp4.*no codec/).waitFor();
  await button(page, "clip-1.mp4").click();
  await shows(page.getByRole("dialog"), "av1");
  await page.keyboard.press("Escape");
  await button(page, "Retry").click();
  await shows(page, "No job is dead");
  assert.equal((await client.stats({ queue })).ready, 1);

  await card(page, "Depth over time").locator("polyline").first().waitFor({ state: "attached" });
  client.work({ queue }, () => {});
  await page.locator(".tile", { hasText: /^Workers1$/ }).waitFor();
  assert.deepEqual(faults, []);
});

story("a registry can be queried, and a bad query is explained", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const registry = "users";
  await client.register({ registry, set: "Active", ids: ["ann", "joe", "sue"] });
  await client.register({ registry, set: "Joined", ids: ["ann", "joe"], value: "2026-03-01" });
  await client.register({ registry, set: "On leave", ids: ["joe"], value: 14 });
  const { page, faults } = await visit(rig, browser, `${node.page}#registries`);
  await page.getByRole("link", { name: registry }).click();

  const ask = async (query, outcome) => {
    await page.getByLabel("Where").fill(query);
    await page.keyboard.press("Enter");
    await shows(card(page, "Query"), outcome);
    return card(page, "Query").getByRole("listitem").allTextContents();
  };
  assert.deepEqual(await ask('Joined[2026-01-01..] AND not "On leave"', "Found 1 id."), ["ann"]);
  assert.deepEqual(await ask('"On leave"[2..100] or Active and not (Joined)', "Found 2"), [
    "joe",
    "sue",
  ]);
  assert.deepEqual(await ask('{"not": "Joined"}', "Found 1 id."), ["sue"]);
  await ask("Active and not Joind", 'There is no set "Joind"');
  assert.deepEqual(await ask("Active and", "Expected a set's name, but the query ends"), []);
  assert.deepEqual(faults, []);
});

story("markup in names and payloads stays text in every view", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node, { user: MARKUP });
  const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
  const showsAsText = async (within) => {
    await shows(within, MARKUP);
    assert.equal(await page.locator("main img, main b").count(), 0);
  };
  await shows(page, "Waiting for messages");
  await client.publish({ topic: MARKUP, data: MARKUP, headers: { [MARKUP]: MARKUP } });
  await client.enqueue({ queue: MARKUP, data: MARKUP, maxAttempts: 1 });
  const [{ receipt }] = (await client.pull({ queue: MARKUP })).jobs;
  await client.fail({ receipt, reason: MARKUP });
  await client.register({ registry: MARKUP, set: "All", ids: [MARKUP] });

  await showsAsText(card(page, "Current values"));
  await button(card(page, "Live tail"), MARKUP).click();
  await showsAsText(page.getByRole("dialog"));
  await page.keyboard.press("Escape");
  await page.getByRole("link", { name: "Queues" }).click();
  await card(page, "Queues").getByRole("link", { name: MARKUP }).click();
  await page.getByRole("link", { name: "Dead" }).click();
  await showsAsText(card(page, "Jobs"));
  await page.getByRole("link", { name: "Registries" }).click();
  await card(page, "Registries").getByRole("link", { name: MARKUP }).click();
  await page.getByLabel("Where").fill("All");
  await page.keyboard.press("Enter");
  await showsAsText(page.getByRole("list", { name: "Ids" }));
  assert.deepEqual(faults, []);

  // The policy is a second line of defence, and a violation would have been noticed.
  const inject = () => document.body.append(new Range().createContextualFragment("<b>x</b>"));
  await assert.rejects(page.evaluate(inject), /TrustedHTML/);
  await until(() => faults.includes("violation of require-trusted-types-for"));
});

story("a node with users asks for a login, and applies that user's rights", async (rig) => {
  const node = await rig.node({ users: ["ann"], settings: { "security/write[ann]": "OTHER" } });
  const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
  const logIn = async (password) => {
    await page.getByLabel("User").fill("ann");
    await page.getByLabel("Password").fill(password);
    await page.keyboard.press("Enter");
  };
  await logIn("wrong");
  await page.locator(".problem:not(:empty)").waitFor();
  await logIn(PASSWORD);

  await page.getByLabel("To topic").fill("t");
  await button(page, "Publish").click();
  await shows(card(page, "Publish").locator(".problem"), /write/);
  assert.equal(await page.evaluate(() => localStorage.length + sessionStorage.length), 0);

  await button(page, "Log out ann").click();
  await page.getByLabel("Password").waitFor();
  assert.deepEqual(faults, []);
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
  assert.equal(await page.locator("#notice").textContent(), "");
  assert.deepEqual(faults, []);
});

story("a replica group without a leader is shown, with the reason", async (rig) => {
  const etcd = await rig.proxy({});
  etcd.refusing = true;
  const ports = { heron: await freePort(), avalon: await freePort(), golan: await freePort() };
  const properties = Object.entries(ports)
    .map(([id, port]) => clusternode(id, port, master("JOBS", "group='a'")))
    .join("");
  const settings = { "cluster/etcd": `http://127.0.0.1:${etcd.port}` };
  const node = await rig.node({ port: ports.heron, properties, settings });
  const { page, faults } = await visit(rig, browser, node.page);

  await row(card(page, "Replica groups"), /etcd.*none.*avalon/).waitFor();
  await page.locator(".box", { hasText: /^golan.*in group a/s }).waitFor();
  assert.deepEqual(faults, []);
});
