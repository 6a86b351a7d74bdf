import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, visit } from "../../client/js/test/support/browser.js";
import {
  clusternode,
  freePort,
  master,
  numbers,
  until,
} from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { answer, button, card, row, shows, tile } from "./helpers.mjs";
import { threeNodes } from "./three-nodes.mjs";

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

story("a hub shows what its sites send, and since when one is down", async (rig) => {
  const { frodo, heron } = await threeNodes(rig);
  const client = await rig.client(frodo);
  const { page, faults } = await visit(rig, browser, heron.page);
  await until(async () => {
    await client.publish({ domain: "RADAR", topic: "blip", data: "x" });
    return tile(page, /^From other nodes[1-9]/).count();
  });

  await tile(page, /^From other nodes0/).waitFor();
  await until(async () => {
    await client.enqueue({ domain: "RADAR", queue: "plots", data: "x" });
    return tile(page, /^From other nodes[1-9]/).count();
  });

  await page.getByRole("link", { name: "Fleet" }).click();
  await row(page, /frodo.*up/).waitFor();
  await frodo.kill();
  await row(page, /frodo.*down.*\d\d:\d\d:\d\d/).waitFor();
  await tile(page, /^Down1$/).waitFor();

  await frodo.start();
  await tile(page, /^Down0$/).waitFor();
  frodo.signal("SIGTERM");
  await row(page, /frodo.*down since/).waitFor();
  await heron.kill();
  await heron.start();
  await page.reload();
  await row(page, /frodo.*down since/).waitFor();
  assert.deepEqual(faults, []);
});

story("a fleet of 200 is counted, sorted and searched", async (rig) => {
  const node = await rig.node();
  const links = numbers(200).map((n) => {
    const state = n === "150" ? "down" : "up";
    return {
      node: `ship-${n}`,
      state,
      since: 1_700_000_117_000,
      queued: 0,
      bytesIn: 0,
      bytesOut: 0,
      rateIn: 1200,
      rate: 8000,
      backlog: Number(n),
      backlogBytes: 5e6,
      backlogOldest: 7_200_000,
    };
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
  await shows(first, "ship-150");
  await shows(nodes, "1–50 of 200");
  await button(nodes, "Waiting there").click();
  await row(nodes, /^ship-199.*1\.2 kB\/s8 kB\/s1995 MB2 h$/).waitFor();
  await shows(first, "ship-199");
  await page.getByLabel("Search nodes").fill("down");
  await shows(first, "ship-150");
  await page.getByLabel("Search nodes").fill("117");
  await shows(first, "ship-117");
  assert.equal(await nodes.locator("tbody tr").count(), 1);

  await page.getByRole("link", { name: "Cluster" }).click();
  await row(card(page, "Links"), /ship-150.*down/).waitFor();
  await page.locator(".box", { hasText: /^ship-150/ }).waitFor();
  assert.deepEqual(faults, []);
});

story("a backlog has its messages, bytes and age, and can be discarded", async (rig) => {
  const { frodo, heron } = await threeNodes(rig);
  const client = await rig.client(frodo);
  await heron.kill();
  const blip = { domain: "RADAR", topic: "t", data: "x".repeat(1000) };
  await Promise.all(numbers(7).map(() => client.publish(blip)));
  const { page, faults } = await visit(rig, browser, `${frodo.page}#fleet`);
  const backlog = row(card(page, "Waiting here"), /RADAR.*heron77 kB[\d.]+ m?s/s);
  await Promise.all([answer(page, true), button(backlog, "Discard").click()]);
  await shows(page, "Discarded the writes for RADAR");
  await tile(page, /^Waiting here00 B/).waitFor();
  assert.deepEqual(faults, []);
});

story("a write that its master refused later can be found, with the reason", async (rig) => {
  const { frodo, heron } = await threeNodes(rig);
  const client = await rig.client(frodo);
  const place = { domain: "RADAR", queue: "shards" };
  await (await rig.client(heron)).buckets({ ...place, count: 1 });
  await heron.kill();
  await client.enqueue({ ...place, data: "no bucket" });
  await heron.start();
  const { page, faults } = await visit(rig, browser, `${frodo.page}#fleet`);
  await tile(page, /^Refused by a master1/)
    .getByRole("link")
    .click();
  await row(page, /no bucket.*buckets/).waitFor();
  await tile(page, /^Dead1$/).waitFor();
  await until(async () => (await page.locator(".problem:not(:empty)").count()) === 0);
  assert.deepEqual(faults, []);
});

story("a site says that it cannot list the domains under a rule with *", async (rig) => {
  const port = await freePort();
  const properties = clusternode("heron", port, master("ships/*"));
  const hub = await rig.node({ port, properties });
  const site = await rig.node({ id: "ada", properties });
  await (await rig.client(hub)).enqueue({ domain: "ships/ada", queue: "orders", data: "" });
  const { page, faults } = await visit(rig, browser, `${site.page}#queues`);
  await shows(page, "cannot list the domains that match ships/*");
  await page.getByLabel("Domain").selectOption("Another…");
  await page.keyboard.type("ships/ada\n");
  await row(page, /^ordersships\/ada1/).waitFor();

  await page.goto(`${site.page}#topics?domain=ships/ada`);
  await shows(card(page, "Live tail"), "Press Start");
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
