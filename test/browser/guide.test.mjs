import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import path from "node:path";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { freePort, ROOT, until } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";

story("the guide's page shows its reader's values, and nobody else's", async (rig) => {
  const [folder, port, nodePort] = [await rig.folder(), await freePort(), await freePort()];
  const guide = await readFile(path.join(ROOT, "requirements/guide-browser.md"), "utf8");
  const ported = guide.replace(/\b(8080|3480)\b/g, (old) => (old === "8080" ? port : nodePort));
  const steps = [...ported.matchAll(/^```sh\n(.*?)^```/gms)].map((match) => match[1]);
  const bin = path.resolve(ROOT, process.env.BLASTER_BIN ?? "build/bin");
  const run = async (step) => {
    const script = `cd "$0"; PATH=$1:$PATH; ${step}`;
    const shell = rig.spawn("bash", ["-e", "-c", script, folder, bin]);
    await until(() => shell.child.exitCode !== null);
    assert.equal(shell.child.exitCode, 0, shell.output);
  };
  const stop = steps.pop();
  rig.defer(() => run(stop));
  for (const step of steps) await run(step);

  const site = ["--bind", "127.0.0.1", "-d", path.join(folder, "www"), `${port}`];
  const server = rig.spawn("python3", ["-u", "-m", "http.server", ...site]);
  const browser = await launch();
  rig.defer(() => browser.close());
  await until(() => server.output.includes("Serving"));
  const { page } = await visit(rig, browser, `http://127.0.0.1:${port}/`);
  await page.getByText("Your team has won").waitFor();
  assert.doesNotMatch(await page.locator("pre").textContent(), /lost/);
});
