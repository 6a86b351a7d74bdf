// The lists of registries and elections, and a query box for the chosen registry.

import { Catalog } from "../parts/catalog.js";
import { countColumn, textColumn } from "../parts/directory.js";
import { el } from "../parts/dom.js";
import { domainName, plural } from "../parts/format.js";
import { domainColumn, domainForm, listing, unlistedDomains } from "../parts/listing.js";
import { Outcome } from "../parts/outcome.js";
import { Pager } from "../parts/pager.js";
import { href } from "../parts/place.js";
import { parseWhere, setsOf } from "../parts/where.js";
import { badge, card, empty, field, form, textInput } from "../parts/widgets.js";

/**
 * @import { Client, Where } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Row } from "../parts/catalog.js"
 *
 * @typedef {{ domain: string, registry: string }} Place
 */

const PAGE = 200;
const EXAMPLE = "Active and not Banned and Joined[2026-01-01..2026-06-30]";

/** @param {Context} context */
export function registriesView(context) {
  const { domain, registry } = context.params;
  /** @param {Row<"registries">} row */
  const link = ({ domain, name }) =>
    el("a", { href: href("registries", { domain, registry: name }) }, name);
  const list = listing(context, "registries", {
    title: "Registries",
    columns: [
      ["Registry", link, "name", (row) => row.name],
      domainColumn(),
      countColumn("Sets", (row) => row.sets),
      countColumn("Ids", (row) => row.ids),
    ],
    placeholder: empty(
      "No registry yet. One exists from its first id:",
      "blaster register users Active ann joe",
    ),
  });
  const query = registry
    ? queryCard(context, { domain: domain ?? "", registry })
    : card("Query", [], empty("Choose a registry to query it."));
  return [
    domainForm(context, "registries"),
    unlistedDomains(context),
    el("div", { class: "columns" }, list.element, query),
    electionsCard(context),
  ];
}

/** @param {Context} context */
function electionsCard(context) {
  return listing(context, "elections", {
    title: "Elections",
    columns: [
      textColumn("Election", (row) => row.name),
      domainColumn(),
      textColumn("Leader", (row) => row.leader),
      countColumn("Fence", (row) => row.fence, String),
    ],
    placeholder: empty(
      "No election has a leader. The first candidate wins:",
      "blaster elect nightly --candidate heron",
    ),
  }).element;
}

/**
 * @param {Context} context
 * @param {Place} place
 */
function queryCard({ client }, place) {
  const text = textInput({ id: "where", required: true, placeholder: EXAMPLE });
  const answer = el("div");
  // Each answer has elements of its own, so a late one cannot appear under a newer question.
  const submit = () => answer.replaceChildren(...answerTo(client, place, text.value));
  text.addEventListener("input", () => answer.replaceChildren());

  queueMicrotask(() => text.focus());
  const help =
    "Join sets with and, or, not and brackets. Set[from..to] ranges over values, and either end " +
    'may be left out. Put "quotes" round a name with spaces. The protocol\'s JSON works too.';
  const fields = form(
    "stack",
    submit,
    el("div", { class: "row" }, field("Where", text), el("button", { class: "primary" }, "Query")),
    el("p", { class: "muted" }, help),
  );
  return card("Query", [badge(place.registry, "info")], fields, answer);
}

/**
 * The elements in which a query's answer will appear.
 * @param {Client} client
 * @param {Place} place
 * @param {string} query
 */
function answerTo(client, place, query) {
  const outcome = new Outcome();
  const ids = el("ul", { class: "ids", "aria-label": "Ids" });
  const pager = new Pager(() => turn().catch((error) => outcome.report(error)));
  const turn = async () => {
    const where = parseWhere(query);
    const found = await client.count({ ...place, where });
    const [reply, warning] = await Promise.all([
      pager.read(
        (page) => client.query({ ...place, where, limit: PAGE, page }),
        (it) => it.ids,
      ),
      mistypedName(client, place, where),
    ]);
    ids.replaceChildren(...reply.ids.map((id) => el("li", {}, id)));
    const total = `Found ${plural(found, "id")}.`;
    if (warning) outcome.report(`${warning} ${total}`);
    else outcome.say(total);
  };
  outcome.say("Searching…");
  turn().catch((error) => outcome.report(error));
  pager.element.classList.add("actions");
  return [outcome.element, ids, pager.element];
}

/**
 * A warning of sets that have no id, which is all that a mistyped name shows.
 * @param {Client} client
 * @param {Place} place
 * @param {Where} where
 */
async function mistypedName(client, place, where) {
  const sets = [...new Set(setsOf(where))];
  const sizes = await Promise.all(sets.map((set) => client.count({ ...place, where: set })));
  const unknown = sets.filter((_, i) => sizes[i] === 0).map((set) => JSON.stringify(set));
  if (unknown.length === 0) return undefined;
  const { rows } = await new Catalog(client, "registries").read([place.domain]);
  return rows.some(({ name }) => name === place.registry)
    ? `There is no set ${unknown.join(" or ")}, so it counts as empty.`
    : `There is no registry ${place.registry} in ${domainName(place.domain)}.`;
}
