// What an application tells the client, beyond the protocol's own fields. Durations are milliseconds.

import type { Job, Progress, Queues, Selection, Position } from "./protocol.js";

export interface ConnectOptions {
  user?: string;
  password?: string;
  /** A JWT, or a function that is asked for one at each connection and before each expiry. */
  token?: string | (() => string | Promise<string>);
  /** Lets the password or token travel over `ws://` to another machine. */
  allowCleartext?: boolean;
  /** Node.js only: PEM text of the authority to trust, and of a client certificate and its key. */
  tls?: { ca?: string; cert?: string; key?: string };
  /** How long a request is tried. One that was sent outlasts it while bytes arrive. Default 60,000. */
  timeout?: number;
  /** A node silent for this long is pinged, and left if silent as long again. Default 15,000. */
  heartbeat?: number;
  /** How long leases and what is ephemeral outlive a broken connection. Default 5,000. */
  linger?: number;
  /** Requests that may be unanswered at once; further ones get `full`. Default 100,000. */
  maxPending?: number;
  /** Hears of failures that belong to no call, such as a renewal's. By default they are logged. */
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
  /** Each message goes to one of the subscribers that give this name. */
  group?: string;
  /** In a group, a topic stays with one member. */
  ordered?: boolean;
  /** In a durable group, the most unacknowledged messages that this member holds. Default 1,000. */
  max?: number;
  /** Unread events at which the client stops taking more from the node. Default 10,000. */
  buffer?: number;
}

export interface JobContext {
  /** Aborts when the lease is lost. */
  signal: AbortSignal;
  /** Says how far the job is, for `result`. It does not wait, and may be called at any rate. */
  progress: (progress: Progress) => void;
}

/**
 * Returning completes the job, with a string, bytes or a JSON value as its result. Throwing fails
 * it; see also Snooze and GiveUp.
 */
export type Handler<J = Job> = (job: J, context: JobContext) => unknown;

export interface LoopOptions {
  /** Shown by the node as the worker's name. */
  name?: string;
  /** Jobs that run at once. Default 1. */
  concurrency?: number;
  /** Extended for as long as the handler runs. Default 30,000. */
  lease?: number;
  /** The wait after a failure. By default the queue's `backoff`, or 1 s, doubling up to a minute. */
  retryDelay?: (job: Job) => number;
  /** Hears of failed handlers, lost leases and passing faults. By default they are logged. */
  onError?: (error: unknown, job?: Job) => void;
}

export type WorkOptions = Queues & LoopOptions;
