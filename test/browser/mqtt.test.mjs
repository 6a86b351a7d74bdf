import assert from "node:assert/strict";
import path from "node:path";

import { launch, visit } from "../../client/js/test/support/browser.js";
import { ROOT } from "../../client/js/test/support/nodes.js";
import { story } from "../../client/js/test/support/story.js";
import { serve } from "./programs.mjs";

// Runs in the page. Returns what its subscription brought.
async function converse({ url, protocolVersion }) {
  const properties = { topicAliasMaximum: 4 };
  const client = await globalThis.mqtt.connectAsync(url, { protocolVersion, properties });
  const topic = `page/${protocolVersion}`;
  const heard = [];
  const all = new Promise((resolve) => {
    client.on("message", (name, payload, { qos, retain }) => {
      if (heard.push([name, payload.length, qos, retain]) === 4) resolve(heard);
    });
  });
  await client.publishAsync(topic, "kept", { qos: 1, retain: true });
  await client.subscribeAsync(topic, { qos: 2 });
  for (const qos of [0, 1, 2]) await client.publishAsync(topic, "x".repeat(400 ** qos), { qos });
  await all;
  await client.endAsync();
  return heard;
}

story("MQTT.js in a page publishes and subscribes at each QoS", async (rig) => {
  const origin = await serve(rig, path.join(ROOT, "client/js/node_modules/mqtt/dist"));
  const node = await rig.node({ settings: { "security/origins": origin } });
  const browser = await launch();
  rig.defer(() => browser.close());

  const { page, faults } = await visit(rig, browser, origin);
  await page.addScriptTag({ url: `${origin}/mqtt.min.js` });
  const url = new URL("/mqtt", node.url).href;
  for (const protocolVersion of [4, 5]) {
    const topic = `page/${protocolVersion}`;
    assert.deepEqual(await page.evaluate(converse, { url, protocolVersion }), [
      [topic, 4, 1, true],
      [topic, 1, 0, false],
      [topic, 400, 1, false],
      [topic, 160_000, 2, false],
    ]);
  }
  assert.deepEqual(faults, []);
});
