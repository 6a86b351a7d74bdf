// The page's frame: connecting, logging in, and showing the view that the address names.

import { BlasterError, connect } from "../../../client/js/src/index.js";
import { Monitor } from "./monitor.js";
import { byId, el, refocus, update } from "./parts/dom.js";
import { ignoreRepeatedPresses } from "./parts/outcome.js";
import { currentPlace } from "./parts/place.js";
import { button } from "./parts/widgets.js";
import { clientsView } from "./views/clients.js";
import { clusterView } from "./views/cluster.js";
import { fleetView } from "./views/fleet.js";
import { loginView } from "./views/login.js";
import { queuesView } from "./views/queues.js";
import { registriesView } from "./views/registries.js";
import { topicsView } from "./views/topics.js";

/**
 * @import { Client } from "../../../client/js/src/api.js"
 *
 * @typedef {object} Context What a view is made from.
 * @property {Client} client
 * @property {Monitor} monitor
 * @property {Record<string, string | undefined>} params From the address.
 * @property {AbortSignal} signal Aborts when the view is left.
 */

/** @type {Map<string, (context: Context) => (Node | string)[]>} */
const VIEWS = new Map([
  ["cluster", clusterView],
  ["fleet", fleetView],
  ["topics", topicsView],
  ["queues", queuesView],
  ["registries", registriesView],
  ["clients", clientsView],
]);
const REDIAL_MS = 2000;
const REQUEST_MS = 15_000;

/** @param {import("./views/login.js").Login} login */
async function open(login) {
  // Over plain HTTP the form has already warned, and the node's operator has allowed it.
  const options = { ...login, allowCleartext: true, timeout: REQUEST_MS, heartbeat: 5000 };
  const client = await connect(new URL("ws", location.href).href, options);
  await run(client, client.hello.user ?? login.user);
}

/**
 * @param {Client} client
 * @param {string} [user]
 */
async function run(client, user) {
  const session = new AbortController();
  const monitor = new Monitor(client, session.signal);
  const showConnection = () => {
    if (session.signal.aborted) return;
    showIdentity(client, monitor, user);
    notify(connectionProblem(client, monitor));
  };
  monitor.addEventListener("change", showConnection, { signal: session.signal });
  client.onState((state, reason) => {
    showConnection();
    if (state !== "closed") return;
    session.abort();
    showLogin(reason?.code === "closed" ? "" : reason?.message);
  });
  showConnection();

  await monitor.ready;
  if (session.signal.aborted) return;
  let view = new AbortController();
  const show = () => {
    view.abort();
    view = new AbortController();
    showView({ client, monitor, signal: view.signal });
  };
  session.signal.addEventListener("abort", () => view.abort());
  addEventListener("hashchange", show, { signal: session.signal });
  show();
}

/** @param {Omit<Context, "params">} context */
function showView(context) {
  const { view, params } = currentPlace();
  const name = VIEWS.has(view) ? view : context.monitor.isVisitor ? "topics" : "cluster";
  const tabs = byId("tabs");
  tabs.hidden = false;
  for (const tab of tabs.querySelectorAll("a")) {
    tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  }
  const focused = document.activeElement;
  byId("view").replaceChildren(...(VIEWS.get(name)?.({ ...context, params }) ?? []));
  if (!focused || focused.isConnected) return;
  const successor = document.getElementById(focused.id);
  refocus(successor ?? byId("view"));
  if (!successor) scrollTo(0, 0);
}

/**
 * @param {Client} client
 * @param {Monitor} monitor
 */
function connectionProblem({ state, hello }, { problem }) {
  const stale = "so this page is out of date.";
  if (state === "reconnecting") {
    return `The connection to ${hello.node} is lost, ${stale} Reconnecting…`;
  }
  return state === "connected" && problem ? `${hello.node} ${problem}, ${stale}` : "";
}

/**
 * @param {Client} client
 * @param {Monitor} monitor
 * @param {string} [user]
 */
function showIdentity(client, { problem, isVisitor }, user) {
  const { node, version } = client.hello;
  document.title = `${node} · Blaster`;
  update(
    byId("identity"),
    el("span", { class: `dot ${client.state === "connected" && !problem ? "good" : "bad"}` }),
    el("strong", {}, node),
    el("span", { class: "muted" }, version),
    (user || isVisitor) && button(user ? `Log out ${user}` : "Log in", () => client.close()),
  );
}

/** @param {string} [problem] */
function showLogin(problem) {
  byId("tabs").hidden = true;
  byId("identity").replaceChildren();
  byId("view").replaceChildren(loginView(open, problem));
  byId("user").focus();
}

/** @param {string} text */
function notify(text) {
  update(byId("notice"), text);
  document.body.classList.toggle("offline", text !== "");
}

async function start() {
  try {
    await open({});
  } catch (error) {
    if (!(error instanceof BlasterError)) throw error;
    const needsLogin = error.code === "unauthenticated";
    notify(needsLogin ? "" : `The node does not answer. Trying again… (${error.message})`);
    if (needsLogin) showLogin();
    else setTimeout(start, REDIAL_MS);
  }
}

ignoreRepeatedPresses();
await start();
