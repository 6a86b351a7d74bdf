// Shows each topic under scores/ as a match. `?node=ws://HOST:PORT` picks another node
// than the one behind this page's own server.

import { connect } from "../../client/js/src/index.js";

const state = /** @type {HTMLElement} */ (document.getElementById("state"));
const list = /** @type {HTMLElement} */ (document.getElementById("matches"));
const template = /** @type {HTMLTemplateElement} */ (document.getElementById("match"));

/** @type {Map<string, Element>} */
const rows = new Map();

/**
 * @param {string} topic
 * @param {{ home: string, away: string, points: number[], minute: number }} match
 */
function show(topic, { home, away, points, minute }) {
  let row = rows.get(topic);
  if (!row) {
    row = list.appendChild(document.importNode(template.content.children[0], true));
    rows.set(topic, row);
  }
  [`${minute}′`, home, points.join(" : "), away].forEach((text, i) => {
    row.children[i].textContent = text;
  });
}

/** @param {string} topic */
function remove(topic) {
  rows.get(topic)?.remove();
  rows.delete(topic);
}

const otherNode = new URLSearchParams(location.search).get("node");

async function follow() {
  const client = await connect(otherNode ?? new URL("/ws", location.href).href);
  state.textContent = "Live";
  client.onState((now) => (state.textContent = now === "connected" ? "Live" : "Reconnecting…"));

  // The current scores come first. With `latest`, a slow page skips straight to the newest.
  for await (const event of await client.subscribe({
    domain: "",
    topic: "scores/#",
    latest: true,
  })) {
    if (event.op === "gap") {
      if (event.reset) [...rows.keys()].forEach(remove);
    } else if (event.op === "erased" || (event.op === "correct" && event.erased)) {
      remove(event.topic);
    } else {
      try {
        show(event.topic, event.json());
      } catch {
        remove(event.topic); // Somebody published something that is not a match.
      }
    }
  }
}

follow().catch((error) => {
  const advice = otherNode ? ` The node needs -security/origins ${location.origin}` : "";
  state.textContent = `${error.message}.${advice}`;
});
