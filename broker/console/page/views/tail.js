// The live tail. Only the newest events are drawn, a few times a second, and a page that cannot
// keep up is sent each topic's latest value, so a firehose never builds a backlog.

import { inspectable } from "../parts/content.js";
import { el } from "../parts/dom.js";
import { domainName, moment } from "../parts/format.js";
import { Outcome } from "../parts/outcome.js";
import { badge, button, card, empty } from "../parts/widgets.js";

/**
 * @import { Client, Selection, TopicEvent, Value } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 */

const MAX_LINES = 100;
const DRAW_MS = 200;
const CALM_MS = 5000;
const SKIPPING = "More is arriving than can be shown, so these are the newest. Narrow the filter.";
const COSTLY =
  "Press Start, or filter by topic. Following everything draws its traffic over this node's links.";

/** The newest events, the newest first. */
class Lines {
  element = el("ol", { class: "tail", tabindex: -1 });
  notice = new Outcome();
  /** @type {TopicEvent[]} */
  #undrawn = [];
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #calm;
  #hasSkipped = false;

  /** @param {TopicEvent} event */
  add(event) {
    if (this.#undrawn.push(event) === 1) setTimeout(() => this.#draw(), DRAW_MS);
    if (this.#undrawn.length <= MAX_LINES) return;
    this.#undrawn.shift();
    this.#hasSkipped = true;
  }

  #draw() {
    this.element.prepend(...this.#undrawn.splice(0).map(line).reverse());
    for (const old of [...this.element.children].slice(MAX_LINES)) {
      if (!old.contains(document.activeElement)) old.remove();
    }
    if (!this.#hasSkipped) return;
    this.#hasSkipped = false;
    this.notice.say(SKIPPING);
    clearTimeout(this.#calm);
    this.#calm = setTimeout(() => this.notice.say(), CALM_MS);
  }
}

/**
 * @param {Context} context
 * @param {Selection} selection
 */
export function tailCard({ client, monitor, signal }, selection) {
  const lines = new Lines();
  const placeholder = el("div"); // The style sheet hides it while there are lines.
  const outcome = new Outcome();
  const toggle = button("Start", () => (running ? stop() : start()));
  const clear = button("Clear", () => lines.element.replaceChildren());
  /** @type {AbortController | undefined} */
  let running;

  const stop = () => {
    running?.abort();
    running = undefined;
    toggle.textContent = "Start";
    placeholder.replaceChildren();
  };
  const start = () => {
    const own = (running = new AbortController());
    toggle.textContent = "Pause";
    outcome.say();
    follow(client, selection, own.signal, {
      add: (event) => lines.add(event),
      listening: () => placeholder.replaceChildren(empty("Waiting for messages…")),
    }).catch((error) => {
      if (own.signal.aborted) return;
      stop();
      outcome.report(error);
    });
  };
  signal.addEventListener("abort", stop);

  const crossesLink = monitor.status?.routes.some(
    ({ domain, via }) => via && mayCover(domain, selection.domain),
  );
  if (crossesLink && !selection.topic) placeholder.append(empty(COSTLY));
  else start();
  const parts = [outcome.element, lines.notice.element, lines.element, placeholder];
  return card("Live tail", [clear, toggle], ...parts);
}

/**
 * @param {string} rule A route's domain, in which `*` stands for any text.
 * @param {string | undefined} domain Nothing stands for all.
 */
function mayCover(rule, domain) {
  if (domain === undefined || !rule.includes("*")) return domain === undefined || domain === rule;
  const parts = rule.split("*");
  return domain.startsWith(parts[0]) && domain.endsWith(parts[parts.length - 1]);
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
  const topic = el("strong", { title: event.topic }, event.topic);
  if (event.op === "erased" || (event.op === "correct" && event.erased)) {
    return el("li", {}, time, domain, topic, badge("erased"));
  }
  const note =
    event.op === "correct" ? badge("corrected", "info") : event.dirty && badge("dirty", "warn");
  return el("li", {}, time, domain, topic, note, valueButton(event));
}

/** @param {number} [millis] */
const instant = (millis) =>
  millis ? `${moment(millis)} (${new Date(millis).toISOString()})` : undefined;

/** @param {Value} value */
export function valueButton(value) {
  return inspectable(value.topic, value, [
    ["Domain", domainName(value.domain)],
    ["Time", instant(value.time)],
    ["Sent", instant(value.sent)],
    ["Sender", value.sender],
    ["Route", value.route.join(" → ")],
    [
      "Position",
      value.log ? `${value.seq} in log ${value.log}` : "not confirmed by the master yet",
    ],
    ["Meta", value.meta],
  ]);
}
