// The list of registries, and a query box for the chosen one.

import { countColumn } from "../parts/directory.js";
import { el } from "../parts/dom.js";
import { plural } from "../parts/format.js";
import { domainColumn, domainForm, listing } from "../parts/listing.js";
import { href } from "../parts/place.js";
import { badge, card, empty, field, form, Outcome, Pager, textInput } from "../parts/widgets.js";
import { parseWhere, setsOf } from "./where.js";

/**
 * @import { Where } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 * @import { Row } from "../parts/listing.js"
 *
 * @typedef {{ domain?: string, registry: string }} Place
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
      ["Registry", link, "", (row) => row.name],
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
    ? queryCard(context, { domain, registry })
    : card("Query", [], empty("Choose a registry to query it."));
  return [domainForm(context, "registries"), el("div", { class: "columns" }, list.element, query)];
}

/**
 * @param {Context} context
 * @param {Place} place
 */
function queryCard({ client }, place) {
  const text = textInput({ id: "where", required: true, placeholder: EXAMPLE });
  const outcome = new Outcome();
  const ids = el("ul", { class: "ids", "aria-label": "Ids" });
  const paging = el("span");
  let asked = 0; // An answer is shown only if nothing was asked or typed after it.

  const clear = () => {
    asked++;
    ids.replaceChildren();
    paging.replaceChildren();
    outcome.say("");
  };
  const run = async () => {
    clear();
    const mine = asked;
    outcome.say("Searching…");
    const where = parseWhere(text.value);
    const [found, unknown] = await Promise.all([
      client.count({ ...place, where }),
      unknownSets(client, place, where),
    ]);
    const turn = async () => {
      const reply = await pager.read(
        (page) => client.query({ ...place, where, limit: PAGE, page }),
        (it) => it.ids,
      );
      if (mine !== asked) return;
      ids.replaceChildren(...reply.ids.map((id) => el("li", {}, id)));
      const total = `Found ${plural(found, "id")}.`;
      if (unknown.length === 0) outcome.say(total);
      else
        outcome.report(`There is no set ${unknown.join(" or ")}, so it counts as empty. ${total}`);
    };
    const pager = new Pager(() => turn().catch((error) => outcome.report(error)));
    if (mine === asked) paging.append(pager.element);
    await turn();
  };
  const submit = () => run().catch((error) => outcome.report(error));
  text.addEventListener("input", clear);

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
  return card("Query", [badge(place.registry, "info"), paging], fields, outcome.element, ids);
}

/**
 * The sets of a query that have no id, which is all that a mistyped name shows.
 * @param {Context["client"]} client
 * @param {Place} place
 * @param {Where} where
 */
async function unknownSets(client, place, where) {
  const sets = [...new Set(setsOf(where))];
  const sizes = await Promise.all(sets.map((set) => client.count({ ...place, where: set })));
  return sets.filter((_, i) => sizes[i] === 0).map((set) => JSON.stringify(set));
}
