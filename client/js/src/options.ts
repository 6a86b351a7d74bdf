// What an application tells the client, beyond the protocol's own fields. Durations are milliseconds.

import type { Job, Queues, Selection, Position } from "./protocol.js";

export interface ConnectOptions {
  user?: string;
  password?: string;
  /** Lets the password travel over `ws://` to another machine. */
  allowCleartext?: boolean;
  /** Node.js only: PEM text of the authority to trust, and of a client certificate and its key. */
  tls?: { ca?: string; cert?: string; key?: string };
  /** How long a request may take, reconnecting and retrying included. Default 60,000. */
  timeout?: number;
  /** A node silent for this long is pinged, and left if silent as long again. Default 15,000. */
  heartbeat?: number;
  /** How long leases and ephemeral ids outlive a broken connection. Default 5,000. */
  linger?: number;
  /** Requests that may be unanswered at once; further ones get `full`. Default 100,000. */
  maxPending?: number;
  /** Hears that unconfirmed publishes were refused, or may be lost. By default that is logged. */
  onError?: (error: unknown) => void;
}

export type State = "connected" | "reconnecting" | "closed";

export interface SubscribeOptions extends Selection {
  /** Start with each matching topic's current value. Default true. */
  initial?: boolean;
  /** Start right after these positions instead. */
  after?: Position[];
  /** Start each log that `after` does not name where it stood this long ago. */
  since?: number;
  /** The master keeps the position given to `ack` under this name. Needs `domain`. */
  durable?: string;
  /** When behind, receive only each topic's newest value. */
  latest?: boolean;
  /** Unread events at which the client stops taking more from the node. Default 10,000. */
  buffer?: number;
}

/** Returning completes the job and throwing fails it. `signal` aborts when the lease is lost. */
export type Handler<J = Job> = (job: J, context: { signal: AbortSignal }) => unknown;

export interface LoopOptions {
  /** Shown by the node as the worker's name. */
  name?: string;
  /** Jobs that run at once. Default 1. */
  concurrency?: number;
  /** Extended for as long as the handler runs. Default 30,000. */
  lease?: number;
  /** The wait before a failed job's next attempt. By default 1 s, doubling up to a minute. */
  retryDelay?: (job: Job) => number;
  /** Hears of failed handlers, lost leases and passing faults. By default they are logged. */
  onError?: (error: unknown, job?: Job) => void;
}

export type WorkOptions = Queues & LoopOptions;
