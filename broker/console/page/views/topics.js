// Topics: their current values, a live tail, and a form to publish.

import { el } from "../parts/dom.js";
import { fieldRow, NumberField, PayloadFields, SecondsField, TextField } from "../parts/fields.js";
import { domainName, moment, typedDomain } from "../parts/format.js";
import { actionButton, Outcome } from "../parts/outcome.js";
import { Pager } from "../parts/pager.js";
import { go, href } from "../parts/place.js";
import { watch } from "../parts/poll.js";
import { Table } from "../parts/table.js";
import {
  card,
  check,
  DomainPicker,
  empty,
  field,
  form,
  QUEUED,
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
      [
        "Topic",
        ({ domain, topic }) => el("a", { href: href("topics", { domain, topic }) }, topic),
        "name",
      ],
      ["Domain", (value) => domainName(value.domain), "name muted"],
      ["Value", valueButton, "fill"],
      ["Time", (value) => moment(value.time), "number muted"],
    ],
    (value) => [value.domain, value.topic, oneTopic && (value.seq ?? value.mid)],
    noValues(selection),
  );
  const outcome = new Outcome();
  const pager = new Pager(() => refresh());
  const { element: caveat, refresh } = watch(signal, async () => {
    const history = oneTopic ? HISTORY : 1;
    const reply = await pager.read(
      (page) => client.get({ ...selection, history, limit: PAGE, page }),
      ({ messages }) => messages,
    );
    table.show(reply.messages, !reply.stale);
    return reply.stale && "A master is out of reach, so values may be missing or out of date.";
  });
  const { domain } = selection;
  const erase =
    oneTopic &&
    domain !== undefined &&
    eraseButton(client, { domain, topic: oneTopic }, outcome, refresh);
  const title = oneTopic ? "Latest values" : "Current values";
  const element = card(title, [erase, pager.element], outcome.element, caveat, table.element);
  return { element, refresh };
}

/** @param {Selection} selection */
function noValues({ domain, topic, xpath }) {
  const where = domain === undefined ? "here" : `in ${domainName(domain)}`;
  return topic || xpath
    ? empty(`No topic ${where} that matches the filter has a value.`)
    : empty(
        `No topic ${where} has a value. Publish one above, or from a shell:`,
        "blaster pub hello world",
      );
}

/**
 * @param {Context["client"]} client
 * @param {{ domain: string, topic: string }} name
 * @param {Outcome} outcome
 * @param {() => void} changed
 */
function eraseButton(client, name, outcome, changed) {
  const erase = async () => {
    const { erased } = await client.erase(name).finally(changed);
    return erased ? "Erased." : "It had no value.";
  };
  return actionButton("Erase", outcome, erase, `Erase the values of ${name.topic} for good?`);
}

/**
 * @param {Context} context
 * @param {string | undefined} oneTopic
 * @param {() => void} published
 */
function publishCard({ client, params }, oneTopic, published) {
  const domain = new TextField("To domain", { value: params.domain, placeholder: domainName("") });
  const topic = new TextField("To topic", { value: oneTopic, required: true });
  const payload = new PayloadFields();
  const meta = new TextField("Meta (XML, for XPath)", { placeholder: "<team name='Lions'/>" });
  const priority = new NumberField("Priority, 0 to 9", { min: 0, max: 9, placeholder: 5 });
  const ttl = new SecondsField("Time to live");
  const [persistent, retain, latest] = [true, true, false].map((checked) =>
    el("input", { type: "checkbox", checked }),
  );
  const outcome = new Outcome();
  const publish = async () => {
    const { state, route, seq } = await client.publish({
      domain: typedDomain(domain.value),
      topic: topic.value ?? "",
      ...payload.value,
      meta: meta.value,
      priority: priority.value,
      ttl: ttl.value,
      persistent: persistent.checked,
      retain: retain.checked,
      latest: latest.checked,
    });
    published();
    if (state !== "committed") return QUEUED;
    return `Committed as number ${seq}, by way of ${route.join(" → ")}.`;
  };
  const fields = outcome.form(
    publish,
    fieldRow(domain, topic),
    payload.data,
    el(
      "div",
      { class: "tools" },
      el("button", { class: "primary" }, "Publish"),
      check("Persistent", persistent),
      check("Keep as the current value", retain),
    ),
    payload.options(
      meta.element,
      fieldRow(priority, ttl),
      check("A newer one may replace it while it waits for the master", latest),
    ),
  );
  return card("Publish", [], fields, outcome.element);
}
