import assert from "node:assert/strict";
import { after } from "node:test";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { story } from "../../client/js/test/support/story.js";
import { card, row, shows } from "./helpers.mjs";

const browser = await launch();
after(() => browser.close());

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
  await ask('{"or": ["Active", {"set": "joined", "from": "2026"}]}', 'There is no set "joined"');
  assert.deepEqual(await ask("Active and", "Expected a set's name, but the query ends"), []);

  await page.goto(`${node.page}#registries?domain=OTHER&registry=${registry}`);
  await shows(page, "No registry yet");
  await ask("Active", "There is no registry users in OTHER.");
  assert.deepEqual(faults, []);
});

story("an election is shown with its leader and fence, as they change", async (rig) => {
  const node = await rig.node();
  const client = await rig.client(node);
  const election = { domain: "JOBS", name: "nightly", lease: 600_000 };
  const { page, faults } = await visit(rig, browser, `${node.page}#registries`);
  for (const candidate of ["ann", "joe"]) {
    await shows(page, "No election has a leader");
    const { fence, receipt } = await client.elect({ ...election, candidate });
    await row(card(page, "Elections"), `nightlyJOBS${candidate}${fence}`).waitFor();
    await client.done({ receipt });
  }
  assert.deepEqual(faults, []);
});
