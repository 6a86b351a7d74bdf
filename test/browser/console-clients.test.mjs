import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHmac } from "node:crypto";
import { after } from "node:test";
import { promisify } from "node:util";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { freePort, numbers, PASSWORD } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { answer, button, card, row, shows, tile } from "./helpers.mjs";

const browser = await launch();
after(() => browser.close());

story("readers are listed with their lag, and a connection can be ended", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node, { user: "ann" });
  await client.subscribe({ domain: "", durable: "audit" });
  await client.subscribe({ domain: "", group: "billing", durable: "billing" });
  await Promise.all(numbers(7).map((data) => client.publish({ topic: "t", data })));
  const { page, faults } = await visit(rig, browser, `${node.page}#clients`);
  await row(card(page, "Durable subscriptions"), /audit.*ann7/).waitFor();
  await row(card(page, "Consumer groups"), /billing.*177$/).waitFor();
  await Promise.all([answer(page, true), button(row(page, "audit"), "Delete").click()]);
  await shows(page, "There is no durable subscription");

  const dropped = new Promise((resolve) => client.onState(resolve));
  const end = button(row(card(page, "Connections to this node"), "ann"), "End");
  await Promise.all([answer(page, true), end.click()]);
  assert.notEqual(await dropped, "connected");
  assert.deepEqual(faults, []);
});

story(
  "an absent MQTT client's session is listed with its backlog, and can be ended",
  async (rig) => {
    const port = await freePort();
    const node = await rig.node({ settings: { "plugin/mqtt/port": port } });
    const session = ["-h", "127.0.0.1", "-p", `${port}`, "-i", "boiler", "-c", "-q", "1"];
    await promisify(execFile)("mosquitto_sub", [...session, "-t", "t", "-E"]);
    const client = await rig.client(node);
    await Promise.all(numbers(3).map((data) => client.publish({ topic: "t", data })));
    const { page, faults } = await visit(rig, browser, `${node.page}#clients`);
    const end = button(row(card(page, "Sessions at this node"), /boiler.*away.*mqtt3/), "End");
    await Promise.all([answer(page, true), end.click()]);
    await shows(page, "No client has a session");
    assert.deepEqual(faults, []);
  },
);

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

story("a user with few rights sees what is theirs, and is not refused each second", async (rig) => {
  const settings = { "security/read[ann]": "SHOP", "security/write[ann]": "OTHER" };
  const node = await rig.node({ users: ["ann", "joe"], settings });
  const joe = await rig.client(node, { user: "joe", password: PASSWORD });
  await joe.enqueue({ domain: "SHOP", queue: "orders", data: "order-1" });
  await joe.enqueue({ domain: "SECRET", queue: "plans", data: "" });
  const { page, faults } = await visit(rig, browser, `${node.page}#clients`);
  await page.getByLabel("User").fill("ann");
  await page.getByLabel("Password").fill(PASSWORD);
  await page.keyboard.press("Enter");
  await shows(card(page, "Connections to this node"), "Not shown: only an admin");
  await shows(card(page, "Sessions at this node"), "Not shown: only an admin");
  await shows(page, "There is no consumer group");
  await shows(page, "There is no durable subscription");

  const refusals = async () => (await joe.status()).counters.errors;
  const before = await refusals();
  await joe.subscribe({ domain: "SHOP", durable: "audit" });
  await row(page, "audit").waitFor();
  assert.equal(await refusals(), before);

  await page.getByRole("link", { name: "Queues" }).click();
  await row(page, "orders").waitFor();
  assert.equal(await row(page, "plans").count(), 0);
  await page.getByRole("link", { name: "orders" }).click();
  await button(page, "Pause").click();
  await shows(page.locator("main > .problem"), /write/);
  await button(page, "order-1").click();
  await shows(page.getByRole("dialog"), /^ready$/);
  assert.deepEqual(faults, []);
});

story("a visitor sees what is public, and can log in with a token", async (rig) => {
  const secret = "s".repeat(32);
  const settings = {
    "security/jwt/secret": secret,
    "security/anonymous": true,
    "security/read[anonymous]": "NEWS",
  };
  const node = await rig.node({ settings });
  const claims = { sub: "ann", exp: Math.floor(Date.now() / 1000) + 600, write: ["NEWS"] };
  const parts = [{ alg: "HS256" }, claims].map((it) => Buffer.from(JSON.stringify(it)));
  const signed = parts.map((it) => it.toString("base64url")).join(".");
  const token = `${signed}.${createHmac("sha256", secret).update(signed).digest("base64url")}`;
  await (await rig.client(node, { token })).publish({ domain: "NEWS", topic: "t", data: "We win" });

  const { page, faults } = await visit(rig, browser, node.page);
  await row(page, "We win").waitFor();
  await page.getByRole("link", { name: "Cluster" }).click();
  await shows(page, "Visitors are not shown the cluster");
  await button(page, "Log in").click();
  await page.getByLabel("Or a token").fill(token);
  await page.keyboard.press("Enter");
  await tile(page, "Uptime").waitFor();
  await button(page, "Log out ann").waitFor();
  assert.deepEqual(faults, []);
});
