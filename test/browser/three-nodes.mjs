import { clusternode, freePort, master } from "../../client/js/test/support/nodes.js";

/** heron masters RADAR, with dirty reads. frodo masters JOBS and SCORES. bilbo is frodo's slave. */
export async function threeNodes(rig) {
  const ports = { heron: await freePort(), frodo: await freePort(), bilbo: await freePort() };
  const frodoRules = master("JOBS") + master("SCORES");
  const heron = clusternode("heron", ports.heron, master("RADAR", "dirtyRead='true'"));
  const relay = master("RADAR", "stratum='1' dirtyRead='true'");
  const files = {
    heron,
    frodo: heron + clusternode("frodo", ports.frodo, frodoRules),
    bilbo:
      clusternode("frodo", ports.frodo, frodoRules + relay) + clusternode("bilbo", ports.bilbo),
  };
  const nodes = {};
  for (const [id, properties] of Object.entries(files)) {
    nodes[id] = await rig.node({ id, port: ports[id], properties });
  }
  return nodes;
}
