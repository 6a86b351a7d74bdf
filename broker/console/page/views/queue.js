// One queue: its counts, its depth over time, and what can be done to all of it.

import { Catalog, missingPartition } from "../parts/catalog.js";
import { chart } from "../parts/chart.js";
import { el, update } from "../parts/dom.js";
import { count, domainName, duration, queueName } from "../parts/format.js";
import { actionButton, Outcome } from "../parts/outcome.js";
import { go, href } from "../parts/place.js";
import { watch } from "../parts/poll.js";
import { badge, button, card, tile } from "../parts/widgets.js";
import { depthsOf, recordDepths, STATES } from "./depths.js";
import { openEnqueue } from "./job-forms.js";
import { jobsCard } from "./jobs.js";
import { settingsCard } from "./settings.js";

/**
 * @import { Client, Stats } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Place } from "./depths.js"
 */

/**
 * @param {Context} context
 * @param {Place} place
 */
export function queueView(context, place) {
  const { client, signal } = context;
  const outcome = new Outcome();
  const controls = el("span", { class: "tools" });
  const tiles = el("div", { class: "tiles" });
  const absence = absenceNotice(context, place);
  const depth = depthCard(place);

  const { element: caveat, refresh: recount } = watch(signal, async () => {
    const stats = await client.stats(place).catch((error) => {
      depth.draw();
      throw error;
    });
    const lost = missingPartition(stats);
    depth.draw(lost ? undefined : stats);
    update(tiles, ...counts(stats, Boolean(lost)));
    update(controls, ...queueControls(client, place, stats, outcome, recount));
    if (!lost) await absence.check(stats);
    return lost;
  });
  const jobs = jobsCard(context, place, recount);
  // A job can be enqueued while the master is out of reach, so this does not wait for the counts.
  const enqueue = button("New job…", () => openEnqueue(context, place, jobs.refresh));

  const path = [el("a", { href: "#queues" }, "Queues"), " / ", place.queue];
  const heading = el("h1", {}, ...path, badge(domainName(place.domain)));
  return [
    el("div", { class: "title" }, heading, el("span", { class: "tools" }, controls, enqueue)),
    absence.element,
    outcome.element,
    caveat,
    tiles,
    settingsCard(context, place),
    jobs.element,
    depth.element,
  ];
}

/**
 * @param {Client} client
 * @param {Place} place
 * @param {Stats} stats
 * @param {Outcome} outcome
 * @param {() => void} changed
 */
function queueControls(client, place, { paused }, outcome, changed) {
  const toggle = async () => {
    await client.configure({ ...place, paused: !paused }).finally(changed);
    return "";
  };
  const remove = async () => {
    await client.delete({ ...place, force: true });
    go("queues", {});
    return "";
  };
  const question = `Delete ${queueName(place)} for good, with all its jobs, results and settings?`;
  return [
    paused && badge("paused: no job is handed out", "warn"),
    actionButton(paused ? "Resume" : "Pause", outcome, toggle),
    actionButton("Delete queue", outcome, remove, question),
  ];
}

/** @param {Place} place */
function depthCard(place) {
  const plot = el("div", { class: "chart" });
  const legend = STATES.map(({ title, tone }) =>
    el("span", { class: "check muted" }, el("span", { class: `dot ${tone}` }), title),
  );
  /** @param {Stats} [stats] Without them, the lines have a gap here. */
  const draw = (stats) => {
    recordDepths(place, stats);
    const depths = depthsOf(place);
    const lines = STATES.map(({ state, tone }) => ({ series: depths[state], tone }));
    update(plot, chart("Jobs by state, over time", lines, plot.clientWidth));
  };
  return { element: card("Depth over time", legend, plot), draw };
}

/**
 * Tells a queue that does not exist from one that is merely empty, and points to its namesakes.
 * @param {Context} context
 * @param {Place} place
 */
function absenceNotice({ client, monitor, params }, { domain, queue }) {
  const element = el("p", { class: "outcome problem" });
  const everywhere = new Catalog(client, "queues");
  /** @param {Stats} stats */
  const check = async (stats) => {
    const isInUse = stats.paused || stats.workers > 0 || STATES.some(({ state }) => stats[state]);
    update(element, ...(isInUse ? [] : await look()));
  };
  const look = async () => {
    const own = await new Catalog(client, "queues").read([domain]);
    if (own.problems.length > 0 || own.rows.some(({ name }) => name === queue)) return [];
    const { rows } = await everywhere.read(monitor.domains);
    const namesakes = rows.filter((row) => row.name === queue && row.domain !== domain);
    const links = namesakes.flatMap(({ domain: home }) => [
      " There is one in ",
      el("a", { href: href("queues", { ...params, domain: home }) }, domainName(home)),
      ".",
    ]);
    return [`There is no queue ${queue} in ${domainName(domain)}.`, ...links];
  };
  return { element, check };
}

/**
 * @param {Stats} stats
 * @param {boolean} isPartial
 */
function counts(stats, isPartial) {
  const partial = () => isPartial && badge("partial", "warn");
  const isIdle = stats.workers === 0 && stats.leased === 0 && !stats.paused;
  /** @type {Record<string, string | HTMLElement | false>} */
  const details = {
    ready: stats.blocked ? `${count(stats.blocked)} behind their keys` : false,
    workers: isIdle && stats.ready > 0 && badge("nobody is working", "warn"),
  };
  return [
    ...STATES.map(({ state, title }) =>
      tile(title, count(stats[state]), partial() || details[state]),
    ),
    tile("Workers", count(stats.workers), partial() || details.workers),
    tile("Longest wait", stats.ready ? duration(stats.oldest) : "–", partial()),
  ];
}
