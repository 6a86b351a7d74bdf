// Topics: their current values, a live tail, and a form to publish.

import { el } from "../parts/dom.js";
import { domainName, moment } from "../parts/format.js";
import { PayloadFields } from "../parts/fields.js";
import { go, href } from "../parts/place.js";
import { poll } from "../parts/poll.js";
import { Table } from "../parts/table.js";
import {
  card,
  DomainPicker,
  empty,
  field,
  form,
  Outcome,
  Pager,
  textInput,
} from "../parts/widgets.js";
import { tailCard, valueButton } from "./tail.js";

/**
 * @import { Selection, Value } from "../../../../client/js/src/api.js"
 * @import { Context } from "../main.js"
 */

const PAGE = 25;
const HISTORY = 10;

/** @param {Context} context */
export function topicsView(context) {
  const { domain, topic, xpath } = context.params;
  const selection = { domain, topic, xpath };
  const oneTopic = topic && !/[+#]/.test(topic) ? topic : undefined;
  const values = valuesCard(context, selection, oneTopic);
  return [
    filter(context, selection),
    el(
      "div",
      { class: "columns" },
      el("div", { class: "pile" }, publishCard(context, oneTopic, values.refresh), values.element),
      tailCard(context, selection),
    ),
  ];
}

/**
 * @param {Context} context
 * @param {Selection} selection
 */
function filter({ monitor }, selection) {
  const topic = textInput({
    id: "topic",
    value: selection.topic,
    placeholder: "scores/# or +/final",
  });
  const xpath = textInput({
    id: "xpath",
    value: selection.xpath,
    placeholder: "//team[@name='Lions']",
  });
  const domain = new DomainPicker(monitor.domains, selection.domain, () => apply());
  const apply = () =>
    go("topics", {
      domain: domain.value,
      topic: topic.value.trim() || undefined,
      xpath: xpath.value.trim() || undefined,
    });
  return form(
    "row",
    apply,
    ...domain.elements,
    field("Topic filter", topic),
    field("XPath", xpath),
    el("button", { id: "filter" }, "Filter"),
  );
}

/**
 * @param {Context} context
 * @param {Selection} selection
 * @param {string | undefined} oneTopic
 */
function valuesCard({ client, signal }, selection, oneTopic) {
  /** @type {Table<Value>} */
  const table = new Table(
    [
      ["Topic", ({ domain, topic }) => el("a", { href: href("topics", { domain, topic }) }, topic)],
      ["Domain", (value) => domainName(value.domain), "muted"],
      ["Value", valueButton, "fill"],
      ["Time", (value) => moment(value.time), "number muted"],
    ],
    (value) => [value.domain, value.topic, oneTopic && (value.seq ?? value.mid)],
    empty(
      "No topic here has a value. Publish one above, or from a shell:",
      "blaster pub hello world",
    ),
  );
  const outcome = new Outcome();
  const pager = new Pager(() => refresh());
  const read = async () => {
    const history = oneTopic ? HISTORY : 1;
    const reply = await pager.read(
      (page) => client.get({ ...selection, history, limit: PAGE, page }),
      ({ messages }) => messages,
    );
    table.show(reply.messages);
    outcome.report(reply.stale && "The master is out of reach, so these may be out of date.");
  };
  const refresh = poll(signal, read, (error) => error && outcome.report(error));
  const title = oneTopic ? "Latest values" : "Current values";
  return { element: card(title, [pager.element], outcome.element, table.element), refresh };
}

/**
 * @param {Context} context
 * @param {string | undefined} oneTopic
 * @param {() => void} published
 */
function publishCard({ client, params }, oneTopic, published) {
  const domain = textInput({ value: params.domain, placeholder: domainName("") });
  const topic = textInput({ value: oneTopic, required: true });
  const payload = new PayloadFields();
  const meta = textInput({ placeholder: "<team name='Lions'/>" });
  const persistent = el("input", { type: "checkbox", checked: true });
  const retain = el("input", { type: "checkbox", checked: true });
  const outcome = new Outcome();
  const publish = async () => {
    const { state, route, seq } = await client.publish({
      domain: domain.value.trim(),
      topic: topic.value.trim(),
      ...payload.value,
      meta: meta.value.trim() || undefined,
      persistent: persistent.checked,
      retain: retain.checked,
    });
    published();
    return state === "committed"
      ? `Committed as number ${seq}, by way of ${route.join(" → ")}.`
      : "Queued here. It goes to the master as soon as that can be reached.";
  };
  const fields = outcome.form(
    publish,
    el("div", { class: "row" }, field("To domain", domain), field("To topic", topic)),
    payload.data,
    el(
      "div",
      { class: "tools" },
      el("button", { class: "primary" }, "Publish"),
      el("label", { class: "check" }, persistent, "Persistent"),
      el("label", { class: "check" }, retain, "Keep as the current value"),
    ),
    payload.options(field("Meta (XML, for XPath)", meta)),
  );
  return card("Publish", [], fields, outcome.element);
}
