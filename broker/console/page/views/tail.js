// The live tail. Past a budget for each second it unsubscribes until the next, so a firehose costs
// the page, the node and its links little more than a trickle does.

import { Alarm } from "../../../../client/js/src/time.js";
import { inspectable } from "../parts/content.js";
import { el } from "../parts/dom.js";
import { clock, domainName } from "../parts/format.js";
import { badge, card, empty, Outcome } from "../parts/widgets.js";

/**
 * @import { Client, Selection, TopicEvent, Value } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 */

const MAX_LINES = 100;
const BUDGET = { events: 100, bytes: 2_000_000, ms: 1000 };
const SAMPLING = "More is arriving than can be shown, so this is a sample. Narrow the filter.";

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

  /** @param {TopicEvent} event */
  const add = (event) => {
    placeholder.replaceChildren();
    lines.prepend(line(event));
    if (lines.childElementCount > MAX_LINES) lines.lastElementChild?.remove();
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
    const sampling = () => outcome.say(SAMPLING);
    follow(client, selection, own.signal, { add, listening, sampling }).catch((error) => {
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
 * @param {{ add: (event: TopicEvent) => void, listening: () => void, sampling: () => void }} view
 */
async function follow(client, selection, signal, view) {
  while (!signal.aborted) {
    const events = await client.subscribe({
      ...selection,
      initial: false,
      buffer: 2 * BUDGET.events,
    });
    const close = () => void events.close();
    if (signal.aborted) return close();
    signal.addEventListener("abort", close);
    view.listening();
    let spent = { events: 0, bytes: 0, until: 0 };
    for await (const event of events) {
      const now = performance.now();
      if (now > spent.until) spent = { events: 0, bytes: 0, until: now + BUDGET.ms };
      view.add(event);
      spent.bytes += "data" in event ? event.data.length : 0;
      if (++spent.events >= BUDGET.events || spent.bytes >= BUDGET.bytes) break;
    }
    signal.removeEventListener("abort", close);
    if (signal.aborted) return;
    view.sampling();
    await new Alarm().sleep(BUDGET.ms);
  }
}

/** @param {TopicEvent} event */
function line(event) {
  const time = el(
    "time",
    { class: "muted" },
    clock("time" in event && event.time ? event.time : Date.now()),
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
