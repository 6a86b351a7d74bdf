import assert from "node:assert/strict";
import path from "node:path";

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
