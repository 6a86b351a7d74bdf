// Who reads, and how far behind they are.

import { countColumn, textColumn } from "../parts/directory.js";
import { bytes, duration } from "../parts/format.js";
import { domainColumn, domainForm, listing, unlistedDomains } from "../parts/listing.js";
import { badge, empty } from "../parts/widgets.js";

/**
 * @import { Context } from "../main.js"
 * @import { Row } from "../parts/catalog.js"
 */

/** @param {Context} context */
export function clientsView(context) {
  return [
    domainForm(context, "clients"),
    unlistedDomains(context),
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
      countColumn("Log kept for it", (row) => row.bytes, bytes),
    ],
    removal: {
      label: "Delete",
      question: ({ name }) => `Delete ${name}? Its subscriber will miss what it has not yet read.`,
      remove: ({ domain, name, user }) =>
        context.client.unsubscribe({ domain, durable: name, user }),
      done: ({ name }) => `Deleted the durable subscription ${name}.`,
    },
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
      ["Group", name, "name", (row) => row.name],
      domainColumn(),
      textColumn("Topics", (row) => [row.topic, row.xpath].filter(Boolean).join(" ") || "#"),
      countColumn("Members", (row) => row.members),
      countColumn("Unacknowledged", (row) => row.leased),
      countColumn("Lag", (row) => row.lag),
    ],
    placeholder: empty("There is no consumer group."),
  }).element;
}

/** @param {Context} context */
function connectionsCard(context) {
  return listing(context, "connections", {
    title: "Connections to this node",
    columns: [
      textColumn("User", (row) => row.user),
      textColumn("Address", (row) => row.address, ""),
      textColumn("Protocol", (row) => row.protocol, "muted"),
      countColumn("Open for", (row) => row.age, duration),
      countColumn("Unsent", (row) => row.bytes, bytes),
    ],
    removal: {
      label: "End",
      question: ({ user, address }) =>
        `End the connection of ${user || "a client"} from ${address}?`,
      remove: ({ name }) => context.client.disconnect({ connection: name }),
      done: ({ address }) => `Ended the connection from ${address}.`,
    },
    placeholder: empty("There is no connection."),
  }).element;
}

/** @param {Context} context */
function sessionsCard(context) {
  /** @param {Row<"sessions">} row */
  const name = (row) => [row.name, row.connected ? badge("connected", "good") : badge("away")];
  return listing(context, "sessions", {
    title: "Sessions at this node",
    columns: [
      ["Session", name, "name", (row) => row.name],
      textColumn("User", (row) => row.user),
      textColumn("Protocol", (row) => row.protocol, "muted"),
      countColumn("Backlog", (row) => row.backlog),
    ],
    removal: {
      label: "End",
      question: ({ name }) => `End the session ${name}, and drop the messages that wait for it?`,
      remove: ({ name, user }) => context.client.disconnect({ session: name, user }),
      done: ({ name }) => `Ended the session ${name}.`,
    },
    placeholder: empty("No client has a session here."),
  }).element;
}
