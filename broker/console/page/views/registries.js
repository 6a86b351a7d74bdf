// The list of registries, and a query box for the chosen one.

import { el } from "../parts/dom.js";
import { count, domainName, plural } from "../parts/format.js";
import { listing } from "../parts/listing.js";
import { go, href } from "../parts/place.js";
import { Table } from "../parts/table.js";
import {
  badge,
  card,
  domainPicker,
  empty,
  field,
  form,
  Outcome,
  Pager,
  textInput,
} from "../parts/widgets.js";
import { parseWhere } from "./where.js";

/**
 * @import { Items, Where } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 */

const PAGE = 200;
const EXAMPLE = "Active and not Banned and Joined[2026-01-01..2026-06-30]";

/** @param {Context} context */
export function registriesView(context) {
  const { domain, registry } = context.params;
  /** @type {Table<Items["registries"] & { domain: string }>} */
  const table = new Table(
    [
      [
        "Registry",
        (row) =>
          el(
            "a",
            { href: href("registries", { domain: row.domain, registry: row.name }) },
            row.name,
          ),
      ],
      ["Domain", (row) => domainName(row.domain), "muted"],
      ["Sets", (row) => count(row.sets), "number"],
      ["Ids", (row) => count(row.ids), "number"],
    ],
    (row) => [row.domain, row.name],
    empty(
      "No registry yet. One exists from its first id:",
      "blaster register users Active ann joe",
    ),
  );
  const { pager, outcome } = listing(context, "registries", (rows) => table.show(rows));
  const choose = (/** @type {string | undefined} */ chosen) => go("registries", { domain: chosen });
  return [
    el("div", { class: "row" }, domainPicker(context.monitor.domains, domain, choose)),
    el(
      "div",
      { class: "columns" },
      card("Registries", [pager], outcome, table.element),
      registry
        ? queryCard(context, registry)
        : card("Query", [], empty("Choose a registry to query it.")),
    ),
  ];
}

/**
 * @param {Context} context
 * @param {string} registry
 */
function queryCard({ client, params }, registry) {
  const text = textInput({ id: "where", required: true, placeholder: EXAMPLE });
  const outcome = new Outcome();
  const ids = el("ul", { class: "ids", "aria-label": "Ids" });
  const paging = el("span");
  let runs = 0; // An answer is shown only if nothing was asked after it.

  /** @param {Where} where */
  const run = async (where) => {
    const request = { domain: params.domain, registry, where };
    const total = client.count(request);
    const turn = async () => {
      const mine = ++runs;
      const [reply, found] = await Promise.all([
        client.query({ ...request, limit: PAGE, page: pager.page }),
        total,
      ]);
      if (mine !== runs) return;
      ids.replaceChildren(...reply.ids.map((id) => el("li", {}, id)));
      pager.arrived(reply.next);
      outcome.say(`Found ${plural(found, "id")}.`);
    };
    const pager = new Pager(() => turn().catch((error) => outcome.report(error)));
    paging.append(pager.element);
    await turn();
  };
  const submit = async () => {
    runs++;
    ids.replaceChildren();
    paging.replaceChildren();
    outcome.say("Searching…");
    try {
      await run(parseWhere(text.value));
    } catch (error) {
      outcome.report(error);
    }
  };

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
  return card("Query", [badge(registry, "info"), paging], fields, outcome.element, ids);
}
