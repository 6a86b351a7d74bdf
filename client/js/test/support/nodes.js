// Real blasterd processes for tests, and a proxy that can spoil the way to one.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import net from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { connect } from "../../src/index.js";

export const ROOT = fileURLToPath(new URL("../../../..", import.meta.url));
export const PASSWORD = "open sesame";
const PASSWORD_HASH = "$2b$04$d11n6DER.a/Q6DyKZAnvieMUjy8SwRsa6eNeQgWwR8hXKKK56/Txm";
const BLASTERD = path.resolve(ROOT, process.env.BLASTER_BIN ?? "build/bin", "blasterd");
const PATIENCE_MS = 30_000;

/** Waits until `check` returns something true, and returns that. */
export async function until(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const result = await check();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`waited in vain for ${check}`);
    await sleep(20);
  }
}

/** The next `count` events of a stream, which stays open. */
export async function take(stream, count) {
  const events = [];
  while (events.length < count) events.push((await stream.next()).value);
  return events;
}

export const numbers = (count) => Array.from({ length: count }, (_, i) => String(i));

export async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** A node's line in a properties file. `masters` is markup. */
export function clusternode(id, port, masters = "") {
  const address = `<address type='WEBSOCKET'>ws://127.0.0.1:${port}</address>`;
  const inside = `<connect><qos>${address}</qos></connect>${masters}`;
  return `cluster.node[${id}]=<clusternode id='${id}'>${inside}</clusternode>\n`;
}

export function master(domain, attributes = "") {
  const key = `<key queryType='DOMAIN' domain='${domain}'/>`;
  return `<master type='DomainToMaster' ${attributes}>${key}</master>`;
}

/** Everything that one test starts. It is ended, last first, when the test is. */
export class Rig {
  #cleanups = [];

  constructor(test) {
    test.after(async () => {
      for (const cleanup of this.#cleanups.reverse()) await cleanup();
    });
  }

  defer(cleanup) {
    this.#cleanups.push(cleanup);
  }

  async folder() {
    const folder = await mkdtemp(path.join(tmpdir(), "blaster-"));
    this.defer(() => rm(folder, { recursive: true, force: true }));
    return folder;
  }

  spawn(command, args) {
    const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"] });
    const ended = new Promise((resolve) => child.on("close", resolve));
    const program = { child, output: "", kill: () => (child.kill("SIGKILL"), ended) };
    const note = (text) => (program.output += text);
    child.on("error", note);
    for (const pipe of [child.stdout, child.stderr]) pipe.on("data", note);
    this.defer(program.kill);
    return program;
  }

  /** With `users`, everyone logs in, and each of them has PASSWORD and every right. */
  async node({ id = "heron", port, properties = "", settings = {}, users = [] } = {}) {
    const folder = await this.folder();
    const file = (name) => path.join(folder, name);
    const flags = {
      propertyFile: file("node.properties"),
      "cluster.node.id": id,
      "plugin/websocket/port": port ?? (await freePort()),
      "plugin/socket/port": 0,
      "plugin/mqtt/port": 0,
      "store/dir": file("store"),
      ...settings,
    };
    await writeFile(flags.propertyFile, properties);
    const setUsers = (names) =>
      writeFile(file("users"), names.map((name) => `${name}:${PASSWORD_HASH}\n`).join(""));
    for (const user of users) {
      flags["security/htpasswd"] = file("users");
      flags[`security/read[${user}]`] ??= "*";
      flags[`security/write[${user}]`] ??= "*";
    }
    await setUsers(users);
    return Object.assign(await new Node(this, flags).start(), { setUsers });
  }

  async client(target, options) {
    const client = await connect(
      [target].flat().map(({ url }) => url),
      options,
    );
    this.defer(() => client.close());
    return client;
  }

  async proxy(node) {
    const proxy = await new Proxy(node.port).listen();
    this.defer(() => proxy.close());
    return proxy;
  }
}

class Node {
  #rig;
  #flags;
  #program;

  constructor(rig, flags) {
    this.#rig = rig;
    this.#flags = flags;
    this.port = flags["plugin/websocket/port"];
    this.url = `ws://127.0.0.1:${this.port}`;
    this.page = `http://127.0.0.1:${this.port}/`;
  }

  async start() {
    const args = Object.entries(this.#flags).flatMap(([key, value]) => [`-${key}`, `${value}`]);
    const program = (this.#program = this.#rig.spawn(BLASTERD, args));
    await until(async () => {
      const ending = program.child.exitCode ?? program.child.signalCode;
      if (ending !== null) throw new Error(`blasterd ended with ${ending}: ${program.output}`);
      return this.#listens();
    });
    return this;
  }

  kill() {
    return this.#program.kill();
  }

  signal(name) {
    this.#program.child.kill(name);
  }

  async wipe() {
    await this.kill();
    await rm(this.#flags["store/dir"], { recursive: true });
  }

  async #listens() {
    const socket = net.connect(this.port, "127.0.0.1");
    const listens = await once(socket, "connect").then(Boolean, () => false);
    socket.destroy();
    return listens;
  }
}

class Proxy {
  /** Turns new connections away. */
  refusing = false;
  /** For new connections: the bytes that pass each way in 20 ms. */
  bytesPerTick = Infinity;
  #pairs = new Set();
  #server;

  constructor(port) {
    this.#server = net.createServer((near) => {
      if (this.refusing) return near.destroy();
      const pair = { near, far: net.connect(port, "127.0.0.1") };
      this.#pairs.add(pair);
      this.#pipe(near, pair.far);
      this.#pipe(pair.far, near);
      for (const socket of [near, pair.far]) {
        socket.setNoDelay();
        socket.on("error", () => {}).on("close", () => this.#end(pair));
      }
    });
  }

  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.port = this.#server.address().port;
    this.url = `ws://127.0.0.1:${this.port}`;
    return this;
  }

  /** On the present connections, what the node sends is lost from now on. */
  deafen() {
    for (const { near, far } of this.#pairs) far.unpipe(near).resume();
  }

  /** On the present connections, nothing more reaches the node. */
  mute() {
    for (const { far } of this.#pairs) far.cork();
  }

  cut() {
    for (const pair of this.#pairs) this.#end(pair);
  }

  /** Cuts, runs `meanwhile`, and only then lets the client back in. */
  async outage(meanwhile) {
    this.refusing = true;
    this.cut();
    await meanwhile();
    this.refusing = false;
  }

  close() {
    this.cut();
    this.#server.close();
  }

  #pipe(from, to) {
    const most = this.bytesPerTick;
    if (most === Infinity) return from.pipe(to);
    const pass = () => {
      const bytes = from.read(Math.min(most, from.readableLength));
      if (bytes) to.write(bytes);
    };
    const timer = setInterval(pass, 20);
    from.on("readable", () => {}).on("close", () => clearInterval(timer));
  }

  #end(pair) {
    this.#pairs.delete(pair);
    pair.near.destroy();
    pair.far.destroy();
  }
}
