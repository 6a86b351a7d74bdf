import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";

import { ROOT } from "./support/nodes.js";
import { story } from "./support/story.js";

const PACKAGE = path.join(ROOT, "client/js");
const run = promisify(execFile);

/** The example in the package's README, aimed at another node. */
async function readmeExample(url) {
  const readme = await readFile(path.join(PACKAGE, "README.md"), "utf8");
  return /```js\n(.*?)```/s.exec(readme)[1].replace("ws://127.0.0.1:3412", url);
}

const MISUSE = `
// @ts-expect-error A publish needs a topic.
export const misuse = () => client.publish({ data: "x" });
export const code = (error: import("blaster-client").BlasterError): import("blaster-client").Code => error.code;
`;

story(
  "the README's example compiles and runs outside the tree, from the packed package",
  async (rig) => {
    const [node, cwd] = [await rig.node(), await rig.folder()];
    // `ws` is packed from this checkout too, so that the test needs no network.
    const packed = [];
    for (const folder of [PACKAGE, path.join(PACKAGE, "node_modules/ws")]) {
      const { stdout } = await run("npm", ["pack", folder], { cwd });
      packed.push(`./${stdout.trim().split("\n").at(-1)}`);
    }
    await writeFile(path.join(cwd, "package.json"), '{"type": "module"}');
    await run("npm", ["install", "--offline", "--omit=dev", "--no-audit", ...packed], { cwd });

    await writeFile(path.join(cwd, "app.ts"), (await readmeExample(node.url)) + MISUSE);
    const tsc = path.join(PACKAGE, "node_modules/typescript/bin/tsc");
    const flags = [
      "--strict",
      "--target",
      "es2022",
      "--skipDefaultLibCheck",
      "--module",
      "nodenext",
    ];
    await run(process.execPath, [tsc, ...flags, "app.ts"], { cwd }).catch(({ stdout }) =>
      assert.fail(stdout),
    );

    const { stdout } = await run(process.execPath, ["app.js"], { cwd, timeout: 30_000 });
    assert.equal(stdout, "scores/final We win\nencoding clip-1.mp4\n");
  },
);
