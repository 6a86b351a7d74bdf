// Keeps a directory current with all that `list` has of one kind.

import { Catalog } from "./catalog.js";
import { Directory } from "./directory.js";
import { el } from "./dom.js";
import { count, domainName } from "./format.js";
import { actionButton, Outcome } from "./outcome.js";
import { go } from "./place.js";
import { watch } from "./poll.js";
import { badge, DomainPicker, form } from "./widgets.js";

/**
 * @import { Items } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Row } from "./catalog.js"
 * @import { Layout } from "./directory.js"
 * @import { Column } from "./table.js"
 */

/**
 * @template Item
 * @typedef {object} Removal The button that takes a row away.
 * @property {string} label
 * @property {(row: Item) => string} question
 * @property {(row: Item) => Promise<unknown>} remove
 * @property {(row: Item) => string} done
 */

const OF_THE_NODE = ["connections", "sessions"];
const MAX_PROBLEMS = 3;

/**
 * Reads the chosen domain, or else all that the node knows by name.
 * @template {keyof Items} Kind
 * @param {Context} context
 * @param {Kind} kind
 * @param {Layout<Row<Kind>> & { removal?: Removal<Row<Kind>> }} layout
 */
export function listing({ client, monitor, params, signal }, kind, { removal, ...layout }) {
  const catalog = new Catalog(client, kind);
  const chosen = OF_THE_NODE.includes(kind) ? "" : params.domain;
  const { element: caveats, refresh } = watch(signal, async () => {
    const { rows, problems } = await catalog.read(
      chosen === undefined ? monitor.domains : [chosen],
    );
    await directory.show(rows, problems.length === 0);
    const more = problems.length - MAX_PROBLEMS;
    return [...problems.slice(0, MAX_PROBLEMS), more > 0 ? `And ${count(more)} more.` : []]
      .flat()
      .join("\n");
  });
  const outcome = new Outcome();
  const columns = [
    ...layout.columns,
    ...(removal ? [removeColumn(removal, outcome, refresh)] : []),
  ];
  /** @type {Directory<Row<Kind>>} */
  const directory = new Directory({ ...layout, columns }, identity, outcome.element, caveats);
  return { element: directory.element, refresh };
}

/** @param {Record<string, any>} row Durables and groups are told apart by more than their names. */
const identity = ({ domain, name, user, topic, xpath }) => [domain, name, user, topic, xpath];

/**
 * @template Item
 * @param {Removal<Item>} removal
 * @param {Outcome} outcome
 * @param {() => void} refresh
 * @returns {Column<Item>}
 */
export function removeColumn({ label, question, remove, done }, outcome, refresh) {
  /** @param {Item} row */
  const button = (row) => {
    const action = async () => {
      await remove(row).finally(refresh);
      return done(row);
    };
    return actionButton(label, outcome, action, question(row));
  };
  return ["Action", button, "number"];
}

/**
 * @template {{ domain: string, caveat?: string }} InDomain
 * @returns {Column<InDomain>}
 */
export const domainColumn = () => [
  "Domain",
  ({ domain, caveat }) => [domainName(domain), caveat && badge(caveat, "warn")],
  "name muted",
  ({ domain }) => domainName(domain),
];

/**
 * @param {Context} context
 * @param {string} view
 */
export function domainForm({ monitor, params }, view) {
  const picker = new DomainPicker(monitor.domains, params.domain, () => apply());
  const apply = () => go(view, { domain: picker.value });
  return form("row", apply, ...picker.elements, el("button", { id: "show" }, "Show"));
}

/**
 * Says so where "All domains" is not all: another node masters some under a rule with `*`.
 * @param {Context} context
 */
export function unlistedDomains({ monitor, params }) {
  const rules = monitor.status?.routes.filter(({ domain, via }) => via && domain.includes("*"));
  if (params.domain !== undefined || !rules?.length) return "";
  const patterns = [...new Set(rules.map(({ domain }) => domain))].join(" or ");
  const text = `This node cannot list the domains that match ${patterns}. To see one, choose “Another…”.`;
  return el("p", { class: "muted" }, text);
}
