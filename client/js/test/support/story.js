import { test } from "node:test";

import { Rig } from "./nodes.js";

/** A test that is handed a Rig, and fails rather than hang. */
export function story(promise, body) {
  test(promise, { timeout: 90_000 }, (context) => body(new Rig(context)));
}
