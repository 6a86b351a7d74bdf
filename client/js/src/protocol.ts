// The JSON protocol's requests, replies and events. Durations are milliseconds.

import type { Payload } from "./payload.js";

/** The node's error codes, and `closed` for a client that can no longer be used. */
export type Code =
  | "bad_request"
  | "unauthenticated"
  | "forbidden"
  | "not_found"
  | "conflict"
  | "too_large"
  | "full"
  | "stale_lease"
  | "unavailable"
  | "timeout"
  | "closed";

export type Data = string | ArrayBuffer | ArrayBufferView;

export interface Content {
  data?: Data;
  contentType?: string;
  headers?: Record<string, string>;
}

export interface InDomain {
  domain?: string;
}

export interface Paging {
  limit?: number;
  /** The `next` of the page before. */
  page?: string;
}

export interface Hello {
  node: string;
  version: string;
  /** The node's `cluster/grace`. */
  grace: number;
  /** After a login by token: whose it is, and how long it had left. */
  user?: string;
  expiresIn?: number;
  limits: {
    messageBytes: number;
    nameBytes: number;
    metaBytes: number;
    headerBytes: number;
    subscriptions: number;
  };
}

// Topics

export interface Position {
  log: string;
  seq: number;
  /** Of the event with this `seq`. By it a master notices that it has lost that event. */
  time?: number;
}

/** Without `domain`, every domain that the user may read. `topic` may use `+` and `#`. */
export interface Selection extends InDomain {
  topic?: string;
  xpath?: string;
}

export interface Publish extends InDomain, Content {
  topic: string;
  meta?: string;
  persistent?: boolean;
  retain?: boolean;
  ttl?: number;
  priority?: number;
  /** By default a key of the client's making, which covers its own retries. */
  dedupe?: string;
  /** While it waits for its master, a newer value on its topic may replace it. */
  latest?: boolean;
  /** The value is erased when this client goes. */
  ephemeral?: boolean;
}

export type UnconfirmedPublish = Omit<Publish, "persistent" | "dedupe" | "ephemeral">;

export interface Answer extends Payload {
  contentType?: string;
  headers?: Record<string, string>;
}

export interface Written {
  state: "committed" | "queued";
}

export interface Published extends Written, Partial<Position> {
  route: string[];
}

export interface Value extends Payload, Partial<Position> {
  domain: string;
  topic: string;
  contentType?: string;
  headers?: Record<string, string>;
  meta?: string;
  time: number;
  /** When the first node took a message that then had to wait. */
  sent?: number;
  /** From a mirror whose master is out of reach. */
  stale?: boolean;
  sender?: string;
  route: string[];
  mid?: string;
  initial?: boolean;
  dirty?: boolean;
}

export interface Message extends Value {
  op: "message";
  /** It is a request: answer with `reply`. */
  replyTo?: string;
}

/** The last value seen on this topic was not the master's. With `erased` the topic has none. */
export interface Correction extends Value {
  op: "correct";
  erased?: boolean;
}

export interface Erased extends Partial<Position> {
  op: "erased";
  domain: string;
  topic: string;
}

/** Messages were missed. With `reset`, values seen so far may be gone; the current ones follow. */
export interface Gap {
  op: "gap";
  domain: string;
  reset?: boolean;
}

export type TopicEvent = Message | Correction | Erased | Gap;

export interface InboxMessage extends Message {
  receipt: string;
}

export interface Values {
  messages: Value[];
  next?: string;
  stale?: boolean;
}

// Queues, buckets and elections

export interface InQueue extends InDomain {
  queue: string;
}

export type Queues = InDomain &
  ({ queue: string; queues?: undefined } | { queues: string[]; queue?: undefined });

export interface NewJob extends InQueue, Content {
  priority?: number;
  ttl?: number;
  maxAttempts?: number;
  /** Jobs of one key run one at a time, in order. */
  key?: string;
  /** No second job is made while an unfinished one has this value. */
  unique?: string;
}

export interface Enqueue extends NewJob {
  delay?: number;
  /** Due at this time, as of `Date.now()`. */
  at?: number;
  dedupe?: string;
}

export type Schedule = NewJob & { name: string } & (
    { cron: string; timezone?: string } | { every: number }
  );

export interface Fail {
  receipt: string;
  delay?: number;
  reason?: string;
  /** It uses no attempt. */
  snooze?: boolean;
  /** It gets no further attempt. */
  dead?: boolean;
}

export type Progress = number | string;

/** The payload is empty until the job is done. */
export interface JobResult extends Answer {
  state: JobState | "done";
  progress?: Progress;
  reason?: string;
}

export type JobState = "ready" | "delayed" | "leased" | "dead";

export interface StoredJob extends Payload {
  job: string;
  queue: string;
  priority: number;
  contentType?: string;
  headers?: Record<string, string>;
  attempt: number;
  key?: string;
  unique?: string;
  state?: JobState;
  reason?: string;
  /** When a delayed job is due. */
  at?: number;
  /** Who has a leased job, and for how long so far. */
  worker?: string;
  age?: number;
  progress?: Progress;
  bucket?: number;
}

export interface Job extends StoredJob {
  receipt: string;
  fence: number;
  /** Its queue's, if that has one. */
  backoff?: number;
}

export interface Bucket extends Job {
  bucket: number;
  iteration: number;
}

export interface Buckets extends InQueue {
  count: number;
  period?: number;
  replace?: boolean;
}

export interface Counts {
  ready: number;
  delayed: number;
  leased: number;
  dead: number;
  workers: number;
  oldest: number;
  paused?: boolean;
  /** Those of `ready` that wait behind their key. */
  blocked?: number;
}

export interface Partitioned {
  partitions?: (Partial<Counts> & { partition: number; unavailable?: string })[];
}

export interface Stats extends Counts, Partitioned {}

export interface QueueSettings {
  maxAttempts: number;
  aging: number;
  paused: boolean;
  /** At most `rate` jobs start in any `per`. */
  rate: number;
  per: number;
  concurrency: number;
  backoff: number;
  timeLimit: number;
  keepResults: number;
}

export interface Elect extends InDomain {
  name: string;
  candidate?: string;
  lease?: number;
  wait?: number;
}

export interface Election {
  leader?: string;
  fence?: number;
  elected: boolean;
  receipt?: string;
}

// Registries

export interface InRegistry extends InDomain {
  registry: string;
}

export interface Register extends InRegistry {
  set: string;
  ids: string[];
  value?: number | string;
  ephemeral?: boolean;
}

export interface Unregister extends InRegistry {
  ids: string[];
  set?: string;
}

export type Where =
  | string
  | { set: string; from?: number | string; to?: number | string }
  | { and: Where[] }
  | { or: Where[] }
  | { not: Where };

// Looking around

export interface Items {
  queues: Counts & { name: string };
  registries: { name: string; sets: number; ids: number };
  elections: { name: string; leader?: string; fence?: number };
  durables: Partial<Position> & { name: string; user?: string; bytes?: number; lag?: number };
  groups: Group;
  schedules: ScheduleItem;
  connections: Connection;
  sessions: { name: string; user?: string; protocol: string; connected: boolean; backlog: number };
}

export interface Group extends Partial<Position> {
  name: string;
  topic?: string;
  xpath?: string;
  user?: string;
  durable: boolean;
  ordered: boolean;
  members: number;
  leased: number;
  lag: number;
  bytes?: number;
}

export interface ScheduleItem {
  name: string;
  queue: string;
  cron?: string;
  timezone?: string;
  every?: number;
  /** The time of its next job. */
  next: number;
}

export interface Connection {
  name: string;
  user?: string;
  address: string;
  protocol: string;
  /** Output that is not sent yet. */
  bytes: number;
  age: number;
  expiresIn?: number;
}

export interface LinkStatus {
  node: string;
  state: "up" | "down";
  queued: number;
  bytesIn: number;
  bytesOut: number;
  problem?: string;
  /** When it went up or down. */
  since?: number;
  /** Bytes a second towards the peer and from it, as last measured under load. */
  rate?: number;
  rateIn?: number;
  /** What waits at the peer for this node, as the peer last said. */
  backlog?: number;
  backlogBytes?: number;
  backlogOldest?: number;
}

/** Writes that wait at this node for their master. */
export interface OutboxStatus {
  domain: string;
  via: string;
  queued: number;
  bytes: number;
  /** The age of the one that has waited longest. */
  oldest: number;
  expired: number;
  replaced: number;
  problem?: string;
}

export interface RouteStatus {
  domain: string;
  master: string;
  via: string;
  stratum: number;
  dirtyRead: boolean;
  partition?: number;
  problem?: string;
}

export interface GroupStatus {
  group: string;
  leader: string;
  term: number;
  members: string[];
  inSync: string[];
  lag: number;
  problem?: string;
}

export interface Counters {
  uptime: number;
  connections: number;
  subscriptions: number;
  requests: number;
  errors: number;
  published: number;
  delivered: number;
  enqueued: number;
  gaps: number;
  commits: number;
  commitMicros: number;
  storeBytes: number;
  storeFull: boolean;
  undelivered: number;
  received: number;
  expired: number;
  replaced: number;
}

export interface Status {
  node: string;
  links: LinkStatus[];
  routes: RouteStatus[];
  outboxes: OutboxStatus[];
  groups: GroupStatus[];
  /** Those that this node is the master of. */
  domains: (Position & { domain: string; topics: number })[];
  counters?: Counters;
}
