// What holds in every view: it can be read, it works by keyboard, and text stays text.

import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { numbers, until } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { button, card, row, shows } from "./helpers.mjs";
import { threeNodes } from "./three-nodes.mjs";

const MARKUP = `<img src=x onerror="document.title='owned'"><b>bold`;
const LONG = "a_long_name_".repeat(10);
const QUEUE = `queues?domain=${LONG}&queue=${LONG}&state=dead`;
const VIEWS = ["cluster", "fleet", "topics", "queues", QUEUE, "registries", "clients"];
// The buttons that open them.
const DIALOGS = {
  topics: [LONG],
  queues: ["New schedule…"],
  [QUEUE]: [LONG, "New job…", "Change…"],
};

const browser = await launch();
after(() => browser.close());

/** A node with something in every view, all under a long name. */
async function crowdedNode(rig) {
  const { frodo, bilbo } = await threeNodes(rig);
  const client = await rig.client(frodo, { user: LONG });
  const [domain, queue, data] = [LONG, LONG, LONG];
  await client.publish({ domain, topic: LONG, data });
  await client.enqueue({ domain, queue, data, key: LONG });
  const [{ receipt }] = (await client.pull({ domain, queue })).jobs;
  await client.fail({ receipt, reason: LONG, dead: true });
  await client.configure({ domain, queue, paused: true });
  await client.register({ domain, registry: LONG, set: "All", ids: [LONG] });
  await client.elect({ domain, name: LONG, candidate: LONG, lease: 600_000 });
  await client.subscribe({ domain, durable: LONG });
  await until(async () => (await client.status()).links.length === 2);
  await bilbo.kill();
  return frodo;
}

async function openView(page, node, view) {
  await page.goto(`${node.page}#${view}`);
  await page.reload();
  await page.locator("tbody tr").first().waitFor();
  await page.locator(".card > .scroll:empty").first().waitFor({ state: "detached" });
}

async function assertFits(page, what) {
  for (const width of [360, 1280]) {
    await page.setViewportSize({ width, height: 720 });
    const tooWide = await page
      .locator("html, dialog, .scroll, td:not(.fill)")
      .evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).length);
    assert.equal(tooWide, 0, `${what} at ${width}`);
  }
}

story(
  "no view or dialog is wider than a phone or a laptop, and no name is cut off",
  async (rig) => {
    const node = await crowdedNode(rig);
    const { page, faults } = await visit(rig, browser, node.page);
    for (const view of VIEWS) {
      await openView(page, node, view);
      await assertFits(page, view);
      for (const opener of DIALOGS[view] ?? []) {
        await button(page, opener).click();
        await page.getByRole("dialog").locator("dl, form:visible").first().waitFor();
        await assertFits(page, opener);
        await page.keyboard.press("Escape");
      }
    }
    assert.deepEqual(faults, []);
  },
);

/** Runs in the page: the texts whose contrast with what lies behind them is below WCAG's 4.5. */
function faintTexts() {
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of layers) {
      pixel.fillStyle = colour;
      pixel.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data]
      .map((it) => it / 255)
      .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (it) =>
    it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : [];
  const hasText = (it) => [...it.childNodes].some((node) => node.nodeValue?.trim());
  return [...document.querySelectorAll("body *")]
    .filter((it) => it.placeholder || hasText(it))
    .filter((it) => {
      const { color } = getComputedStyle(it, it.placeholder ? "::placeholder" : null);
      const ratio = luminance([...behind(it), color]) / luminance(behind(it));
      return Math.max(ratio, 1 / ratio) < 4.5;
    })
    .map((it) => it.placeholder || it.textContent);
}

story("all text has enough contrast, in light and dark", async (rig) => {
  const node = await crowdedNode(rig);
  const { page } = await visit(rig, browser, node.page);
  for (const view of VIEWS) {
    await openView(page, node, view);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      assert.deepEqual(await page.evaluate(faintTexts), [], `${view}, ${colorScheme}`);
    }
  }
});

story("the focus survives a link, the last page, a toggle and a job that goes", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const queue = "videos";
  await Promise.all(numbers(26).map((n) => client.enqueue({ queue, data: `clip-${n}` })));
  const { page, faults } = await visit(rig, browser, `${node.page}#queues`);
  const hasFocus = (control) => control.and(page.locator(":focus")).waitFor();

  await page.getByRole("link", { name: queue }).press("Enter");
  await hasFocus(page.getByRole("main"));
  await button(page, "Pause").press("Enter");
  await hasFocus(button(page, "Resume"));
  await button(page, "Next").press("Enter");
  await row(page, "clip-25").waitFor();
  await hasFocus(button(page, "Next"));

  await button(page, "clip-25").press("Enter");
  await page.getByLabel("New priority").click(); // Unlike focus(), it waits until that is shown.
  await client.purge({ queue, state: "ready" });
  await shows(page.getByRole("dialog").locator(":focus"), "not in the queue");
  await shows(page, "No job is ready");
  await page.keyboard.press("Escape");
  await card(page, "Jobs").locator(":focus").waitFor();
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
  await client.elect({ name: MARKUP, candidate: MARKUP, lease: 600_000 });
  await client.schedule({ name: MARKUP, queue: MARKUP, data: "", every: 3_600_000 });
  await client.subscribe({ domain: MARKUP, durable: MARKUP });

  await showsAsText(card(page, "Current values"));
  await button(card(page, "Live tail"), MARKUP).click();
  await showsAsText(page.getByRole("dialog"));
  await page.keyboard.press("Escape");
  await page.getByRole("link", { name: "Queues" }).click();
  await showsAsText(card(page, "Schedules"));
  await card(page, "Queues").getByRole("link", { name: MARKUP }).click();
  await page.getByRole("link", { name: "Dead" }).click();
  await showsAsText(card(page, "Jobs"));
  await page.getByRole("link", { name: "Registries" }).click();
  await showsAsText(card(page, "Elections"));
  await card(page, "Registries").getByRole("link", { name: MARKUP }).click();
  await page.getByLabel("Where").fill("All");
  await page.keyboard.press("Enter");
  await showsAsText(page.getByRole("list", { name: "Ids" }));
  await page.getByRole("link", { name: "Clients" }).click();
  await showsAsText(card(page, "Durable subscriptions"));
  await showsAsText(card(page, "Connections to this node"));
  await page.getByRole("link", { name: "Cluster" }).click();
  await showsAsText(card(page, "Domains"));
  assert.deepEqual(faults, []);

  // The policy is a second line of defence, and a violation would have been noticed.
  const inject = () => document.body.append(new Range().createContextualFragment("<b>x</b>"));
  await assert.rejects(page.evaluate(inject), /TrustedHTML/);
  await until(() => faults.includes("violation of require-trusted-types-for"));
});
