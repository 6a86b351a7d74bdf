// What a page needs beside its node.

import assert from "node:assert/strict";

import { until } from "../../client/js/test/support/nodes.js";

const hasEnded = ({ child }) => child.exitCode !== null || child.signalCode !== null;

/** Starts a program, and resolves to the match once its output matches `ready`. */
export async function startProgram(rig, command, args, ready) {
  const program = rig.spawn(command, args);
  rig.defer(() => {
    program.child.kill("SIGTERM"); // A script then ends what it has started.
    return until(() => hasEnded(program));
  });
  await until(() => ready.test(program.output) || hasEnded(program));
  assert.match(program.output, ready);
  return ready.exec(program.output);
}

/** Serves a folder's files, and resolves to their origin. */
export async function serve(rig, folder) {
  const args = ["-u", "-m", "http.server", "--bind", "127.0.0.1", "-d", folder, "0"];
  const [origin] = await startProgram(rig, "python3", args, /http:[/\d.]+:\d+(?=\/)/);
  return origin;
}
