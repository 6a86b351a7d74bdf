// One queue: its counts, its depth over time, and what can be done to all of it.

import { chart } from "../parts/chart.js";
import { el, update } from "../parts/dom.js";
import { NumberField, PayloadFields } from "../parts/fields.js";
import { count, domainName, duration } from "../parts/format.js";
import { listAll, missingPartition } from "../parts/listing.js";
import { href } from "../parts/place.js";
import { poll } from "../parts/poll.js";
import { actionButton, badge, card, field, Outcome, textInput, tile } from "../parts/widgets.js";
import { depthsOf, recordDepths, STATES } from "./depths.js";
import { jobsCard } from "./jobs.js";

/**
 * @import { Stats } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Place } from "./depths.js"
 */

/**
 * @param {Context} context
 * @param {Place} place
 */
export function queueView(context, place) {
  const [problems, outcome] = [new Outcome(), new Outcome()];
  const controls = el("span", { class: "tools" });
  const absence = el("p", { class: "outcome problem" });
  const tiles = el("div", { class: "tiles" });
  const plot = el("div", { class: "chart" });
  /** @type {Promise<(Node | string)[]> | undefined} */
  let whereabouts;

  /** @param {boolean} paused */
  const setPaused = async (paused) => {
    await context.client.configure({ ...place, paused });
    recount();
    return "";
  };
  /** @param {Stats} [stats] */
  const draw = (stats) => {
    recordDepths(place, stats);
    const depths = depthsOf(place);
    const lines = STATES.map(({ state, tone }) => ({ series: depths[state], tone }));
    update(plot, chart("Jobs by state, over time", lines, plot.clientWidth));
  };
  const read = async () => {
    const stats = await context.client.stats(place);
    const lost = missingPartition(stats);
    draw(lost ? undefined : stats);
    update(tiles, ...counts(stats, Boolean(lost)));
    const toggle = actionButton(stats.paused ? "Resume" : "Pause", outcome, () =>
      setPaused(!stats.paused),
    );
    update(controls, stats.paused && badge("paused: no job is handed out", "warn"), toggle);
    problems.report(lost);
    const isInUse = stats.paused || stats.workers > 0 || STATES.some(({ state }) => stats[state]);
    if (isInUse || lost) whereabouts = Promise.resolve([]);
    update(absence, ...(await (whereabouts ??= lookFor(context, place))));
  };
  const recount = poll(context.signal, read, (error) => {
    if (!error) return;
    problems.report(error);
    draw();
  });

  const path = [el("a", { href: "#queues" }, "Queues"), " / ", place.queue];
  const legend = STATES.map(({ title, tone }) =>
    el("span", { class: "check muted" }, el("span", { class: `dot ${tone}` }), title),
  );
  const jobs = jobsCard(context, place, recount);
  return [
    el("div", { class: "title" }, el("h1", {}, ...path, badge(domainName(place.domain))), controls),
    absence,
    problems.element,
    outcome.element,
    tiles,
    jobs.element,
    el(
      "div",
      { class: "columns" },
      card("Depth over time", legend, plot),
      enqueueCard(context, place, jobs.refresh),
    ),
  ];
}

/**
 * What to say of a queue that shows no sign of life: nothing, if it does exist.
 * @param {Context} context
 * @param {Place} place
 */
async function lookFor({ client, monitor }, { domain, queue }) {
  const { rows } = await listAll(client, "queues", [...new Set([domain, ...monitor.domains])]);
  const homes = rows.filter(({ name }) => name === queue).map((row) => row.domain);
  if (homes.includes(domain)) return [];
  const links = homes.flatMap((home) => [
    " There is one in ",
    el("a", { href: href("queues", { domain: home, queue }) }, domainName(home)),
    ".",
  ]);
  return [`There is no queue ${queue} in ${domainName(domain)}.`, ...links];
}

/**
 * @param {Stats} stats
 * @param {boolean} isPartial
 */
function counts(stats, isPartial) {
  const isStuck =
    stats.ready > 0 && stats.workers === 0 && stats.leased === 0 && !isPartial && !stats.paused;
  const partial = () => isPartial && badge("partial", "warn");
  return [
    ...STATES.map(({ state, title }) => tile(title, count(stats[state]), partial())),
    tile("Workers", count(stats.workers), isStuck ? badge("nobody is working", "warn") : partial()),
    tile("Longest wait", stats.ready ? duration(stats.oldest) : "–", partial()),
  ];
}

/**
 * @param {Context} context
 * @param {Place} place
 * @param {() => void} changed
 */
function enqueueCard({ client }, place, changed) {
  const payload = new PayloadFields();
  const priority = new NumberField("Priority");
  const delay = new NumberField("Delay in seconds", { min: 0, scale: 1000 });
  const key = textInput({});
  const outcome = new Outcome();
  const enqueue = async () => {
    const { job, state } = await client.enqueue({
      ...place,
      ...payload.value,
      priority: priority.value,
      delay: delay.value,
      key: key.value.trim() || undefined,
    });
    changed();
    return state === "committed"
      ? `Enqueued as job ${job}.`
      : "Queued here. It goes to the master as soon as that can be reached.";
  };
  const fields = outcome.form(
    enqueue,
    payload.data,
    el(
      "div",
      { class: "row" },
      priority.element,
      delay.element,
      el("button", { class: "primary" }, "Enqueue"),
    ),
    payload.options(field("Key (jobs of one key run one at a time)", key)),
  );
  return card("Enqueue", [], fields, outcome.element);
}
