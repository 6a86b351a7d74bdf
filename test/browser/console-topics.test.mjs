import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { numbers } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { answer, button, card, goes, row, shows } from "./helpers.mjs";

const browser = await launch();
after(() => browser.close());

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
  await shows(page, "No topic here that matches the filter");
  assert.deepEqual(faults, []);
});

story("many topics are paged and the tail of a firehose has its newest", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
  await shows(page, "Waiting for messages");
  const data = "x".repeat(500);
  const publish = (n) =>
    client.publish({ topic: `t/${n.padStart(4, "0")}`, data, persistent: false });
  // The notice goes once the feed is calm, so it is looked for while the feed runs.
  await Promise.all([shows(page, "these are the newest"), ...numbers(3000).map(publish)]);

  await shows(card(page, "Live tail").getByRole("listitem").first(), "t/2999");
  assert.equal(await card(page, "Live tail").getByRole("listitem").count(), 100);
  const values = card(page, "Current values");
  await shows(values, "t/0024");
  await button(values, "Next").click();
  await shows(values, "t/0025");
  assert.equal(await values.locator("tbody tr").count(), 25);
  await goes(page, "these are the newest");
  assert.deepEqual(faults, []);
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

story("Enter publishes once, whether it is pressed twice or held", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const { page, faults } = await visit(rig, browser, `${node.page}#topics?domain=&topic=t`);
  await shows(page, "Waiting for messages");
  const now = Date.now();
  await page.clock.setFixedTime(now);
  await page.clock.pauseAt(now + 1000);
  await page.getByLabel("To topic").press("Enter");
  await shows(page, "Committed");
  await page.keyboard.down("Enter");
  await page.clock.runFor(600);
  await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
  await page.clock.resume();
  await shows(page, "Committed");
  assert.equal((await client.get({ topic: "t", history: 10 })).messages.length, 1);

  await Promise.all([answer(page, true), button(page, "Erase").click()]);
  await shows(page, "No topic in (default) that matches");
  assert.deepEqual(faults, []);
});

story("while an answer is due, a further press is refused, and an edit hides it", async (rig) => {
  const node = await rig.node();
  const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
  await page.getByLabel("To topic").fill("t");
  node.signal("SIGSTOP");
  await button(page, "Publish").click();
  await shows(page, "Waiting for the answer");
  await page.getByLabel("To topic").fill("u");
  await button(page, "Publish").click();
  await shows(page, "Not sent");
  node.signal("SIGCONT");
  await card(page, "Publish").locator(".outcome:empty").waitFor({ state: "attached" });
  assert.deepEqual(faults, []);
});

story("a typed domain is the one that is tailed and published to", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
  await page.getByRole("combobox").selectOption("Another…");
  await page.keyboard.type("FILM\n");
  await shows(page, "No topic in FILM");
  await shows(page, "Waiting for messages");
  await client.publish({ topic: "elsewhere", data: "" });
  await page.getByLabel("To topic").fill("premiere");
  await page.keyboard.press("Enter");
  await shows(card(page, "Live tail"), /FILMpremiere/);
  assert.equal(await page.getByText("elsewhere").count(), 0);
  assert.deepEqual(faults, []);
});

story(
  "the focus stays on a line of a busy tail, which has the newest of one topic",
  async (rig) => {
    const node = await rig.node();
    const client = await rig.client(node);
    const { page, faults } = await visit(rig, browser, `${node.page}#topics`);
    const tail = card(page, "Live tail");
    await shows(tail, "Waiting for messages");
    await client.publish({ topic: "t", data: "first" });
    await button(tail, "first").focus();
    await Promise.all(numbers(500).map((n) => client.publish({ topic: "t", data: `value ${n}` })));
    await shows(tail.getByRole("listitem").first(), "value 499");
    await shows(tail.locator(":focus"), "first");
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
  await page.keyboard.press("Enter");
  await shows(page.getByRole("dialog"), "second");
  await client.publish({ topic: "t", data: "third" });
  await shows(values, "third");
  await page.keyboard.press("Escape");
  await shows(values.locator(":focus"), "third");

  const year = String(new Date().getFullYear());
  assert.equal(await row(values, year).count(), 0);
  await page.clock.setFixedTime(Date.now() + 3 * 86_400_000);
  await row(values, year).waitFor();
  assert.deepEqual(faults, []);
});
