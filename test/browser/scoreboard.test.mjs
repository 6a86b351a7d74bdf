import assert from "node:assert/strict";
import path from "node:path";

import { connect } from "../../client/js/src/index.js";
import { launch, visit } from "../../client/js/test/support/browser.js";
import { freePort, ROOT, until } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";

story("the scoreboard follows its feeder, at a node that allows its origin", async (rig) => {
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const serve = ["-u", "-m", "http.server", "--bind", "127.0.0.1", "-d", ROOT, `${port}`];
  const server = rig.spawn("python3", serve);
  const node = await rig.node({ settings: { "security/origins": origin } });
  rig.spawn(process.execPath, [path.join(ROOT, "demo/scoreboard/feeder.mjs"), node.url]);
  const browser = await launch();
  rig.defer(() => browser.close());
  await until(() => server.output.includes("Serving"));

  const { page, faults } = await visit(rig, browser, `${origin}/demo/scoreboard/?node=${node.url}`);
  const match = page.getByRole("listitem").filter({ hasText: /Herons\s+\d+ : \d+\s+Otters/ });
  const before = await match.textContent();
  await until(async () => (await match.textContent()) !== before);
  assert.equal(await page.getByRole("listitem").count(), 3);

  const strict = await rig.node();
  await page.goto(`${origin}/demo/scoreboard/?node=${strict.url}`);
  await page.getByText(`The node needs -security/origins ${origin}`).waitFor();
  assert.deepEqual(faults, []);
});

story("behind nginx, visitors read the scores and only the feeder's token writes", async (rig) => {
  const [port, nodePort] = [await freePort(), await freePort()];
  const demo = rig.spawn(path.join(ROOT, "demo/scoreboard/run"), [`${port}`, `${nodePort}`]);
  rig.defer(async () => {
    demo.child.kill("SIGTERM"); // It then ends what it has started.
    await until(() => demo.child.exitCode !== null || demo.child.signalCode !== null);
  });
  const browser = await launch();
  rig.defer(() => browser.close());
  await until(() => demo.output.includes("Feeding") || demo.child.exitCode !== null);
  assert.match(demo.output, /Feeding/);

  const { page, faults } = await visit(rig, browser, `http://127.0.0.1:${port}/`);
  const match = page.getByRole("listitem").filter({ hasText: /Herons\s+\d+ : \d+\s+Otters/ });
  const before = await match.textContent();
  await until(async () => (await match.textContent()) !== before);
  assert.deepEqual(faults, []);

  const visitor = await connect(`ws://127.0.0.1:${port}/ws`);
  rig.defer(() => visitor.close());
  const forgery = { topic: "scores/Herons-Otters", data: "0 : 99" };
  await assert.rejects(visitor.publish(forgery), { code: "forbidden" });
  await assert.rejects(visitor.get({ domain: "", topic: "drafts/#" }), { code: "forbidden" });
});
