// Who reads, and how far behind they are.

import { countColumn, textColumn } from "../parts/directory.js";
import { bytes, duration } from "../parts/format.js";
import { domainColumn, domainForm, listing } from "../parts/listing.js";
import { actionButton, badge, empty } from "../parts/widgets.js";

/**
 * @import { Context } from "../main.js"
 * @import { Row } from "../parts/listing.js"
 */

/** @param {Context} context */
export function clientsView(context) {
  return [
    domainForm(context, "clients"),
    durablesCard(context),
    groupsCard(context),
    connectionsCard(context),
    sessionsCard(context),
  ];
}

/** @param {Context} context */
function durablesCard(context) {
  return listing(context, "durables", {
    title: "Durable subscriptions",
    columns: [
      textColumn("Name", (row) => row.name),
      domainColumn(),
      textColumn("User", (row) => row.user),
      countColumn("Lag", (row) => row.lag),
      countColumn("Holds back", (row) => row.bytes, bytes),
    ],
    placeholder: empty("There is no durable subscription."),
  }).element;
}

/** @param {Context} context */
function groupsCard(context) {
  /** @param {Row<"groups">} row */
  const name = (row) => [
    row.name,
    row.durable && badge("durable"),
    row.ordered && badge("ordered"),
  ];
  return listing(context, "groups", {
    title: "Consumer groups",
    columns: [
      ["Group", name, "", (row) => row.name],
      domainColumn(),
      textColumn("Topics", (row) => row.topic || row.xpath || "#"),
      countColumn("Members", (row) => row.members),
      countColumn("Unacknowledged", (row) => row.leased),
      countColumn("Lag", (row) => row.lag),
    ],
    placeholder: empty("There is no consumer group."),
  }).element;
}

/** @param {Context} context */
function connectionsCard(context) {
  /** @type {(row: Row<"connections">) => HTMLElement} */
  const end = ({ name, user, address }) =>
    actionButton(
      "End",
      list.outcome,
      async () => {
        await context.client.disconnect({ connection: name }).finally(list.refresh);
        return `Ended the connection from ${address}.`;
      },
      `End the connection of ${user} from ${address}?`,
    );
  const list = listing(context, "connections", {
    title: "Connections to this node",
    columns: [
      textColumn("User", (row) => row.user),
      textColumn("Address", (row) => row.address),
      textColumn("Protocol", (row) => row.protocol, "muted"),
      countColumn("Open for", (row) => row.age, duration),
      countColumn("Unsent", (row) => row.bytes, bytes),
      ["Action", end, "number"],
    ],
    placeholder: empty("There is no connection."),
  });
  return list.element;
}

/** @param {Context} context */
function sessionsCard(context) {
  /** @param {Row<"sessions">} row */
  const name = (row) => [row.name, row.connected ? badge("connected", "good") : badge("away")];
  /** @type {(row: Row<"sessions">) => HTMLElement} */
  const end = ({ name }) =>
    actionButton(
      "End",
      list.outcome,
      async () => {
        await context.client.disconnect({ session: name }).finally(list.refresh);
        return `Ended the session ${name}.`;
      },
      `End the session ${name}, and drop the messages that wait for it?`,
    );
  const list = listing(context, "sessions", {
    title: "Sessions at this node",
    columns: [
      ["Session", name, "", (row) => row.name],
      textColumn("User", (row) => row.user),
      textColumn("Protocol", (row) => row.protocol, "muted"),
      countColumn("Backlog", (row) => row.backlog),
      ["Action", end, "number"],
    ],
    placeholder: empty("No MQTT or xmlBlaster client has a session here."),
  });
  return list.element;
}
