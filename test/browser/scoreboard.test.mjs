import assert from "node:assert/strict";
import path from "node:path";
import { after } from "node:test";

import { connect } from "../../client/js/src/index.js";
import { launch, visit } from "../../client/js/test/support/browser.js";
import { freePort, ROOT, until } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { serve, startProgram } from "./programs.mjs";

const browser = await launch();
after(() => browser.close());

async function matchGoesOn(page) {
  const match = page.getByRole("listitem").filter({ hasText: /Herons\s+\d+ : \d+\s+Otters/ });
  const before = await match.textContent();
  await until(async () => (await match.textContent()) !== before);
}

story("the scoreboard follows its feeder, at a node that allows its origin", async (rig) => {
  const origin = await serve(rig, ROOT);
  const node = await rig.node({ settings: { "security/origins": origin } });
  rig.spawn(process.execPath, [path.join(ROOT, "demo/scoreboard/feeder.mjs"), node.url]);

  const { page, faults } = await visit(rig, browser, `${origin}/demo/scoreboard/?node=${node.url}`);
  await matchGoesOn(page);
  assert.equal(await page.getByRole("listitem").count(), 3);

  const strict = await rig.node();
  await page.goto(`${origin}/demo/scoreboard/?node=${strict.url}`);
  await page.getByText(`The node needs -security/origins ${origin}`).waitFor();
  assert.deepEqual(faults, []);
});

story("behind nginx, visitors read the scores and only the feeder's token writes", async (rig) => {
  const [port, nodePort] = [await freePort(), await freePort()];
  const demo = path.join(ROOT, "demo/scoreboard/run");
  await startProgram(rig, demo, [`${port}`, `${nodePort}`], /Feeding/);

  const { page, faults } = await visit(rig, browser, `http://127.0.0.1:${port}/`);
  await matchGoesOn(page);
  assert.deepEqual(faults, []);

  const visitor = await connect(`ws://127.0.0.1:${port}/ws`);
  rig.defer(() => visitor.close());
  const forgery = { topic: "scores/Herons-Otters", data: "0 : 99" };
  await assert.rejects(visitor.publish(forgery), { code: "forbidden" });
  await assert.rejects(visitor.get({ domain: "", topic: "drafts/#" }), { code: "forbidden" });
});
