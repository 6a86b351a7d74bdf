import { domainName } from "./format.js";
import { poll } from "./poll.js";
import { Outcome, Pager } from "./widgets.js";

/**
 * @import { Items } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 */

const PAGE = 50;
const MAX_DOMAINS = 20;

/**
 * Keeps a `list` current: of the chosen domain page by page, or else the start of each known one.
 * @template {keyof Items} Kind
 * @param {Context} context
 * @param {Kind} kind
 * @param {(rows: (Items[Kind] & { domain: string })[]) => void} show
 */
export function listing({ client, monitor, params, signal }, kind, show) {
  const outcome = new Outcome();
  const pager = new Pager(() => again());

  /** @param {string} domain */
  const read = async (domain) => {
    const { items, next } = await client.list({ domain, kind, limit: PAGE, page: pager.page });
    return { rows: items.map((item) => ({ ...item, domain })), next };
  };

  /** @param {string} domain */
  const readOne = async (domain) => {
    const { rows, next } = await read(domain);
    pager.arrived(next);
    show(rows);
    outcome.say("");
  };

  const readAll = async () => {
    const known = monitor.domains;
    const domains = known.slice(0, MAX_DOMAINS);
    const results = await Promise.allSettled(domains.map(read));
    const pages = results.flatMap((it) => (it.status === "fulfilled" ? [it.value] : []));
    const problems = results.flatMap((it, i) =>
      it.status === "rejected" && it.reason.code !== "forbidden"
        ? [`${domainName(domains[i])}: ${it.reason.message}`]
        : [],
    );
    show(pages.flatMap(({ rows }) => rows));
    const isPartial = known.length > MAX_DOMAINS || pages.some(({ next }) => next);
    if (problems.length > 0) outcome.report(problems[0]);
    else outcome.say(isPartial ? "There are more. Choose a domain to page through all of it." : "");
  };

  const again = poll(
    signal,
    () => (params.domain === undefined ? readAll() : readOne(params.domain)),
    (error) => error && outcome.report(error),
  );
  return { pager: pager.element, outcome: outcome.element };
}
