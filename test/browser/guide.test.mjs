import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import path from "node:path";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { freePort, ROOT } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { shows } from "./helpers.mjs";
import { startProgram } from "./programs.mjs";

/** Takes every step but the last, which would end it all. Resolves to the addresses that it names. */
async function followGuide(rig) {
  const ports = { 7610: await freePort(), 7611: await freePort() };
  const guide = await readFile(path.join(ROOT, "requirements/guide-browser.md"), "utf8");
  const ported = guide.replace(/\b761[01]\b/g, (port) => ports[port]);
  const steps = [...ported.matchAll(/^```sh\n(.*?)^```/gms)].map((match) => match[1]);
  const script = `
    cd "$0"
    PATH=$1:$(dirname "$("$2" nginx)"):/usr/bin:$PATH
    trap 'kill $(jobs -p); wait' EXIT
    ${steps.slice(0, -1).join("")}
    wait`;
  const bin = path.resolve(ROOT, process.env.BLASTER_BIN ?? "build/bin");
  const args = ["-ec", script, await rig.folder(), bin, path.join(ROOT, "scripts/server-program")];
  const [, visitor, ann] = await startProgram(rig, "bash", args, /visitor: (.+)\nAs Ann: (.+)\n/);
  return { visitor, ann };
}

story("the guide's page shows its reader's values, and nobody else's", async (rig) => {
  const addresses = await followGuide(rig);
  const browser = await launch();
  rig.defer(() => browser.close());
  const open = (address) => visit(rig, browser, address, { ignoreHTTPSErrors: true });
  const [visitor, ann] = [await open(addresses.visitor), await open(addresses.ann)];

  await shows(visitor.page, "12 : 7");
  await shows(ann.page, "Your team has won");
  assert.doesNotMatch(await visitor.page.locator("pre").textContent(), /team/);
  assert.doesNotMatch(await ann.page.locator("pre").textContent(), /lost/);
  assert.deepEqual([...visitor.faults, ...ann.faults], []);
});
