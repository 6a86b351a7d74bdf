// The live tail. Only the newest events are drawn, a few times a second, and a page that cannot
// keep up is sent each topic's latest value, so a firehose never builds a backlog.

import { inspectable } from "../parts/content.js";
import { el } from "../parts/dom.js";
import { domainName, moment } from "../parts/format.js";
import { badge, card, empty, Outcome } from "../parts/widgets.js";

/**
 * @import { Client, Selection, TopicEvent, Value } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 */

const MAX_LINES = 100;
const DRAW_MS = 200;
const SKIPPING = "More is arriving than can be shown, so these are the newest. Narrow the filter.";

/**
 * @param {Context} context
 * @param {Selection} selection
 */
export function tailCard({ client, monitor, signal }, selection) {
  const lines = el("ol", { class: "tail" });
  const placeholder = el("div");
  const outcome = new Outcome();
  const toggle = el("button", { onclick: () => (running ? stop() : start()) });
  const clear = el("button", { onclick: () => lines.replaceChildren() }, "Clear");
  /** @type {AbortController | undefined} */
  let running;
  /** @type {TopicEvent[]} */
  const undrawn = [];

  const draw = () => {
    placeholder.replaceChildren();
    lines.prepend(...undrawn.splice(0).map(line).reverse());
    for (const old of [...lines.children].slice(MAX_LINES)) {
      if (!old.contains(document.activeElement)) old.remove();
    }
  };
  /** @param {TopicEvent} event */
  const add = (event) => {
    if (undrawn.push(event) === 1) setTimeout(draw, DRAW_MS);
    if (undrawn.length <= MAX_LINES) return;
    undrawn.shift();
    outcome.say(SKIPPING);
  };
  const stop = () => {
    running?.abort();
    running = undefined;
    toggle.textContent = "Start";
    placeholder.replaceChildren();
  };
  const start = () => {
    const own = (running = new AbortController());
    toggle.textContent = "Pause";
    outcome.say("");
    const listening = () => {
      if (!lines.hasChildNodes()) placeholder.replaceChildren(empty("Waiting for messages…"));
    };
    follow(client, selection, own.signal, { add, listening }).catch((error) => {
      if (own.signal.aborted) return;
      stop();
      outcome.report(error);
    });
  };
  signal.addEventListener("abort", stop);

  const crossesLink = monitor.status?.routes.some(
    ({ domain, via }) =>
      via && (selection.domain === undefined || [selection.domain, "*"].includes(domain)),
  );
  if (crossesLink && !selection.topic) {
    stop();
    placeholder.append(
      empty(
        "Press Start, or filter by topic. Following everything draws its traffic over this node's links.",
      ),
    );
  } else {
    start();
  }
  return card("Live tail", [clear, toggle], outcome.element, placeholder, lines);
}

/**
 * @param {Client} client
 * @param {Selection} selection
 * @param {AbortSignal} signal
 * @param {{ add: (event: TopicEvent) => void, listening: () => void }} view
 */
async function follow(client, selection, signal, view) {
  const events = await client.subscribe({ ...selection, initial: false, latest: true });
  const close = () => void events.close();
  if (signal.aborted) return close();
  signal.addEventListener("abort", close);
  view.listening();
  for await (const event of events) view.add(event);
}

/** @param {TopicEvent} event */
function line(event) {
  const time = el(
    "time",
    { class: "muted" },
    moment("time" in event && event.time ? event.time : Date.now()),
  );
  const domain = el("span", { class: "muted" }, domainName(event.domain));
  if (event.op === "gap")
    return el("li", {}, time, domain, badge("gap: messages were missed", "bad"));
  const topic = el("strong", {}, event.topic);
  if (event.op === "erased" || (event.op === "correct" && event.erased)) {
    return el("li", {}, time, domain, topic, badge("erased"));
  }
  const note =
    event.op === "correct" ? badge("corrected", "info") : event.dirty && badge("dirty", "warn");
  return el("li", {}, time, domain, topic, note, valueButton(event));
}

/** @param {Value} value */
export function valueButton(value) {
  const button = inspectable(value.topic, value, [
    ["Domain", domainName(value.domain)],
    ["Time", value.time ? new Date(value.time).toISOString() : undefined],
    ["Sent", value.sent ? new Date(value.sent).toISOString() : undefined],
    ["Sender", value.sender],
    ["Route", value.route.join(" → ")],
    [
      "Position",
      value.log ? `${value.seq} in log ${value.log}` : "not confirmed by the master yet",
    ],
    ["Meta", value.meta],
  ]);
  button.value = `${value.seq ?? value.mid}`; // So that a table replaces it even if it looks the same.
  return button;
}
