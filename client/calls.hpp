#pragma once

// A struct for each op, with the fields that requirements/protocol.md describes, and the type of
// its answer:
//
//   Enqueued enqueued = client.call(Enqueue{.queue = "encode", .data = "a.mp4", .priority = 9});

#include "client/options.hpp"
#include "client/wire/reply.hpp"
#include "client/wire/request.hpp"

namespace blaster::client {

using Domain = std::optional<std::string>;
using Count = std::optional<std::int64_t>;
using Duration = std::optional<Millis>;

// Answers. A `next` is empty on the last page.

struct Ok {};

struct Published {
  std::string state;  // "committed", or "queued" while the master is out of reach.
  Names route;
  std::string log;
  Seq seq = 0;
};

struct Values {
  std::vector<Event> messages;
  std::string next;
  bool stale = false;
};

// The answer to a request.
struct Payload {
  std::string data;
  std::string content_type;
  Headers headers;
};

struct JobOutcome : Payload {  // The payload is empty until the job is done.
  std::string state;           // "ready", "delayed", "leased", "dead" or "done".
  std::optional<Scalar> progress;
  std::string reason;
};

struct Scheduled {
  std::int64_t at = 0;  // Its next tick, in milliseconds since 1970.
};

struct Enqueued {
  std::string job;
  std::string state;
};

struct Jobs {
  std::vector<Job> jobs;
  std::string next;
  Duration retry_in;  // Of buckets: the time until the next iteration.
};

struct Depth {
  std::int64_t ready = 0;
  std::int64_t delayed = 0;
  std::int64_t leased = 0;
  std::int64_t dead = 0;
  std::int64_t workers = 0;
  Millis oldest{};
  std::vector<PartitionCounts> partitions;
  std::int64_t blocked = 0;  // Those of `ready` that wait for their key.
  bool paused = false;
};

struct QueueSettings {
  std::int64_t max_attempts = 0;
  Millis aging{};
  bool paused = false;
  std::int64_t rate = 0;
  Millis per{};
  std::int64_t concurrency = 0;
  Millis backoff{};
  Millis time_limit{};
  Millis keep_results{};
};

struct Leader {
  std::string leader;  // Empty while there is none.
  std::int64_t fence = 0;
  bool elected = false;
  std::string receipt;
};

struct Changed {
  std::int64_t erased = 0;
  std::int64_t retried = 0;
  std::int64_t added = 0;
  std::int64_t removed = 0;
};

struct Ids {
  Names ids;
  std::string next;
  std::int64_t count = 0;
};

struct Items {
  std::vector<Item> items;
  std::string next;
};

struct NodeStatus {
  std::string node;
  std::vector<LinkStatus> links;
  std::vector<RouteStatus> routes;
  std::vector<GroupStatus> groups;
  std::vector<DomainStatus> domains;
  Counters counters;
  std::vector<OutboxStatus> outboxes;
};

// What every call says of itself.
#define BLASTER_CALL(op, answer)    \
  static constexpr Op kOp = Op::op; \
  using Answer = answer

struct Ping {
  BLASTER_CALL(ping, Ok);
};

struct Status {
  BLASTER_CALL(status, NodeStatus);
};

struct List {
  BLASTER_CALL(list, Items);
  Domain domain;
  std::string kind;  // Such as "queues", "schedules", "groups" or "connections".
  Count limit;
  std::string page;
};

struct Delete {
  BLASTER_CALL(remove, Ok);
  Domain domain;
  std::string queue;
  std::string registry;
  bool force = false;
};

struct DiscardBacklog {  // A Delete of the writes that wait at this node for a domain's master.
  BLASTER_CALL(remove, Changed);
  Domain domain;
  std::string queue = "__sys__outbox";
  bool force = true;
};

struct Disconnect {  // Takes a name that List has given.
  BLASTER_CALL(disconnect, Ok);
  std::string connection;
  std::string session;
  std::string user;  // The session's; needed where several users have one of that name.
};

struct Publish {
  BLASTER_CALL(publish, Published);
  Domain domain;
  std::string topic;
  std::string data;
  std::string content_type;
  Headers headers;
  std::string meta;
  bool persistent = true;
  bool retain = true;
  Duration ttl;
  Count priority;
  std::string dedupe;  // The client makes one up if this is empty.
  bool latest = false;
  bool ephemeral = false;  // The client publishes such a value again whenever it reconnects.
};

// For `publish_unconfirmed`. It is kept in memory only, and gets no answer.
struct UnconfirmedPublish {
  Domain domain;
  std::string topic;
  std::string data;
  std::string content_type;
  Headers headers;
  std::string meta;
  bool retain = true;
  Duration ttl;
  Count priority;
  bool latest = false;
};

struct Ask {  // The op `request`.
  BLASTER_CALL(request, Payload);
  Domain domain;
  std::string topic;
  std::string data;
  std::string content_type;
  Headers headers;
  Duration wait;
};

struct Respond {  // The op `reply`. One that is late, or not the first, is dropped.
  BLASTER_CALL(reply, Ok);
  std::string to;  // The event's `reply_to`.
  std::string data;
  std::string content_type;
  Headers headers;
};

struct Send {
  BLASTER_CALL(send, Published);
  Domain domain;
  std::string to;
  std::string topic;
  std::string data;
  std::string content_type;
  Headers headers;
  std::string meta;
  Duration ttl;
  Count priority;
  std::string dedupe;
  bool persistent = true;
  bool retain = true;
};

struct Get {
  BLASTER_CALL(get, Values);
  Domain domain;
  std::string topic;
  std::string xpath;
  Count history;
  Count limit;
  std::string page;
};

struct Erase {
  BLASTER_CALL(erase, Changed);
  Domain domain;
  std::string topic;
};

// This and Inbox are opened with `subscribe`, not with `call`.
struct Subscribe {
  static constexpr Op kOp = Op::subscribe;
  Domain domain;
  std::string topic;
  std::string xpath;
  bool initial = true;
  std::vector<Position> after;
  std::string durable;
  bool latest = false;
  std::string group;
  bool ordered = false;
  Count max;
  Duration since;
};

// Whether acknowledging it has any effect. Initial values, dirty reads and corrections come outside
// their log's order, and a gap's `seq` is no position.
inline bool marks_position(const Event& event) {
  const bool in_order = event.kind == Event::Kind::message || event.kind == Event::Kind::erased;
  return in_order && !event.initial && !event.log.empty() && event.seq > 0;
}

struct Unsubscribe {  // Deletes a durable subscription's position, or a durable group.
  BLASTER_CALL(unsubscribe, Ok);
  Domain domain = "";
  std::string durable;
  std::string group;
  std::string user;
};

struct Inbox {
  static constexpr Op kOp = Op::inbox;
  Domain domain;
  Duration lease;  // Until a message that is not done comes again.
};

struct Enqueue {
  BLASTER_CALL(enqueue, Enqueued);
  Domain domain;
  std::string queue;
  std::string data;
  std::string content_type;
  Headers headers;
  Count priority;
  Duration delay;
  Duration ttl;
  Count max_attempts;
  std::string dedupe;
  Count at;  // In milliseconds since 1970.
  std::string key;
  std::string unique;
};

struct Schedule {
  BLASTER_CALL(schedule, Scheduled);
  Domain domain;
  std::string name;
  std::string queue;
  std::string data;
  std::string content_type;
  Headers headers;
  std::string cron;
  std::string timezone;
  Duration every;
  Count priority;
  Duration ttl;
  Count max_attempts;
  std::string key;
  std::string unique;
};

struct Unschedule {
  BLASTER_CALL(unschedule, Changed);
  Domain domain;
  std::string name;
};

struct Modify {
  BLASTER_CALL(modify, Ok);
  Domain domain;
  std::string queue;
  std::string job;
  std::optional<std::string> data;
  std::string content_type;
  Headers headers;
  Count priority;
  Duration delay;
};

struct Cancel {
  BLASTER_CALL(cancel, Ok);
  Domain domain;
  std::string queue;
  std::string job;
};

struct Pull {
  BLASTER_CALL(pull, Jobs);
  Domain domain;
  std::string queue;
  Names queues;
  Count max;
  Duration wait;
  Duration lease;
};

struct Done {
  BLASTER_CALL(done, Ok);
  std::string receipt;
  Names receipts;
  std::optional<std::string> data;  // The job's result.
  std::string content_type;
  Headers headers;
};

struct Fail {
  BLASTER_CALL(fail, Ok);
  std::string receipt;
  Duration delay;
  std::string reason;
  bool snooze = false;
  bool dead = false;
};

struct Extend {
  BLASTER_CALL(extend, Ok);
  std::string receipt;
  Duration lease;
  std::optional<Scalar> progress;
};

struct JobResult {  // The op `result`.
  BLASTER_CALL(result, JobOutcome);
  Domain domain;
  std::string queue;
  std::string job;
  Duration wait;
};

struct Purge {
  BLASTER_CALL(purge, Changed);
  Domain domain;
  std::string queue;
  std::string state;
};

struct Stats {
  BLASTER_CALL(stats, Depth);
  Domain domain;
  std::string queue;
};

struct Peek {
  BLASTER_CALL(peek, Jobs);
  Domain domain;
  std::string queue;
  std::string job;
  std::string state;  // "ready", "delayed", "leased" or "dead".
  Count limit;
  std::string page;
};

struct Retry {
  BLASTER_CALL(retry, Changed);
  Domain domain;
  std::string queue;
  std::string job;
};

struct Configure {
  BLASTER_CALL(configure, QueueSettings);
  Domain domain;
  std::string queue;
  Count max_attempts;
  Duration aging;
  std::optional<bool> paused;
  Count rate;
  Duration per;
  Count concurrency;
  Duration backoff;
  Duration time_limit;
  Duration keep_results;
};

struct Buckets {
  BLASTER_CALL(buckets, Ok);
  Domain domain;
  std::string queue;
  std::int64_t count = 0;
  Duration period;
  bool replace = false;
};

struct Elect {
  BLASTER_CALL(elect, Leader);
  Domain domain;
  std::string name;
  std::string candidate;
  Duration lease;
  Duration wait;
};

struct Register {
  BLASTER_CALL(register_ids, Changed);
  Domain domain;
  std::string registry;
  std::string set;
  Names ids;
  std::optional<Scalar> value;
  bool ephemeral = false;  // The client registers such ids again whenever it reconnects.
};

struct Unregister {
  BLASTER_CALL(unregister_ids, Changed);
  Domain domain;
  std::string registry;
  std::string set;
  Names ids;
};

struct Query {
  BLASTER_CALL(query, Ids);
  Domain domain;
  std::string registry;
  Where where;
  Count limit;
  std::string page;
  bool count = false;
};

#undef BLASTER_CALL

// The parts of a Query: all_of({in_set("Active"), in_range("Joined", text("2026-01-01"), {})}).
inline Scalar text(std::string value) { return {.text = std::move(value)}; }
inline Scalar number(double value) { return {.number = value}; }
inline Where in_set(std::string set) { return {.set = std::move(set)}; }
inline Where in_range(std::string set, std::optional<Scalar> from, std::optional<Scalar> to) {
  return {.set = std::move(set), .from = std::move(from), .to = std::move(to)};
}
inline Where all_of(std::vector<Where> parts) {
  return {.kind = Where::Kind::all, .operands = std::move(parts)};
}
inline Where any_of(std::vector<Where> parts) {
  return {.kind = Where::Kind::any, .operands = std::move(parts)};
}
inline Where outside(Where part) {
  return {.kind = Where::Kind::none, .operands = {std::move(part)}};
}

}  // namespace blaster::client
