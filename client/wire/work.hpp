#pragma once

// What requests and replies say about queues, buckets, elections and registries.

#include "client/wire/types.hpp"

namespace blaster {

// A registry value. In JSON it is a bare number or string.
struct Scalar {
  std::optional<double> number;
  std::optional<std::string> text;

  static void fields(auto& self, auto&& visit) {
    visit(1, "number", self.number);
    visit(2, "text", self.text);
  }
};

// A registry query. In JSON it is a set's name, or an object with `set`, `and`, `or` or `not`.
struct Where {
  enum class Kind : std::uint8_t { set, all, any, none };  // A set, `and`, `or`, `not`.

  Kind kind{};
  std::string set;
  std::optional<Scalar> from;
  std::optional<Scalar> to;
  std::vector<Where> operands;

  static void fields(auto& self, auto&& visit) {
    visit(1, "kind", self.kind);
    visit(2, "set", self.set);
    visit(3, "from", self.from);
    visit(4, "to", self.to);
    visit(5, "operands", self.operands);
  }
};

// Tags 64 to 127 of a Request.
struct WorkFields {
  std::string queue;
  Names queues;
  std::string job;
  std::string receipt;
  Names receipts;
  std::string name;
  std::string candidate;
  std::string state;
  std::string reason;
  std::optional<std::int64_t> delay;
  std::optional<std::int64_t> max_attempts;
  std::optional<std::int64_t> max;
  std::optional<std::int64_t> wait;
  std::optional<std::int64_t> lease;
  std::optional<std::int64_t> aging;
  std::optional<std::int64_t> period;
  std::optional<std::int64_t> count;  // For `query`, JSON's true and false are 1 and 0.
  bool stop = false;
  bool replace = false;
  bool force = false;
  std::string registry;
  std::string set;
  Names ids;
  std::optional<Scalar> value;
  bool ephemeral = false;
  std::optional<Where> where;
  std::optional<std::int64_t> at;
  std::string key;
  std::string unique;
  std::string cron;
  std::string timezone;
  std::optional<std::int64_t> every;
  std::optional<bool> paused;
  std::optional<std::int64_t> rate;
  std::optional<std::int64_t> per;
  std::optional<std::int64_t> concurrency;
  std::optional<std::int64_t> backoff;
  std::optional<std::int64_t> time_limit;
  std::optional<std::int64_t> keep_results;
  // Of `extend`. In JSON it shares its name with the flag of `subscribe`.
  std::optional<Scalar> job_progress;
  bool snooze = false;
  bool dead = false;
  // Never encoded. A gateway sets it if it writes the reply as JSON, to be given Job::escaped.
  bool takes_escaped = false;
  std::string notice;  // Between nodes only: the encoded body of an Op::work_notice.

  static void fields(auto& self, auto&& visit) {
    visit(64, "queue", self.queue);
    visit(65, "queues", self.queues);
    visit(66, "job", self.job);
    visit(67, "receipt", self.receipt);
    visit(68, "receipts", self.receipts);
    visit(69, "name", self.name);
    visit(70, "candidate", self.candidate);
    visit(71, "state", self.state);
    visit(72, "reason", self.reason);
    visit(73, "delay", self.delay);
    visit(74, "maxAttempts", self.max_attempts);
    visit(75, "max", self.max);
    visit(76, "wait", self.wait);
    visit(77, "lease", self.lease);
    visit(78, "aging", self.aging);
    visit(79, "period", self.period);
    visit(80, "count", self.count);
    visit(81, "stop", self.stop);
    visit(82, "replace", self.replace);
    visit(83, "force", self.force);
    visit(84, "registry", self.registry);
    visit(85, "set", self.set);
    visit(86, "ids", self.ids);
    visit(87, "value", self.value);
    visit(88, "ephemeral", self.ephemeral);
    visit(89, "where", self.where);
    visit(90, "notice", self.notice);
    visit(91, "at", self.at);
    visit(92, "key", self.key);
    visit(93, "unique", self.unique);
    visit(94, "cron", self.cron);
    visit(95, "timezone", self.timezone);
    visit(96, "every", self.every);
    visit(97, "paused", self.paused);
    visit(98, "rate", self.rate);
    visit(99, "per", self.per);
    visit(100, "concurrency", self.concurrency);
    visit(101, "backoff", self.backoff);
    visit(102, "timeLimit", self.time_limit);
    visit(103, "keepResults", self.keep_results);
    visit(104, "progress", self.job_progress);
    visit(105, "snooze", self.snooze);
    visit(106, "dead", self.dead);
  }
};

struct Job {
  std::string job;
  std::string queue;
  std::int64_t priority = 0;
  std::string data;
  std::optional<std::string> content_type;
  std::optional<Headers> headers;
  std::int64_t attempt = 0;
  std::optional<std::string> receipt;
  std::optional<std::int64_t> fence;
  std::optional<std::int64_t> bucket;
  std::optional<std::int64_t> iteration;
  std::optional<std::string> state;
  std::optional<std::string> reason;
  std::optional<std::string> key;
  std::optional<std::string> unique;
  std::optional<std::int64_t> at;     // When a delayed job is due.
  std::optional<std::string> worker;  // Who holds a leased one, and for how long so far.
  std::optional<std::int64_t> age;
  std::optional<Scalar> progress;
  std::optional<std::int64_t> backoff;  // From `pull`: the queue has one, so `fail` needs no delay.
  bool escaped = false;                 // Never encoded. `data` is the body of a JSON string.

  static void fields(auto& self, auto&& visit) {
    visit(1, "job", self.job);
    visit(2, "queue", self.queue);
    visit(3, "priority", self.priority);
    visit(4, "data", self.data);
    visit(5, "contentType", self.content_type);
    visit(6, "headers", self.headers);
    visit(7, "attempt", self.attempt);
    visit(8, "receipt", self.receipt);
    visit(9, "fence", self.fence);
    visit(10, "bucket", self.bucket);
    visit(11, "iteration", self.iteration);
    visit(12, "state", self.state);
    visit(13, "reason", self.reason);
    visit(14, "key", self.key);
    visit(15, "unique", self.unique);
    visit(16, "at", self.at);
    visit(17, "worker", self.worker);
    visit(18, "age", self.age);
    visit(19, "progress", self.progress);
    visit(20, "backoff", self.backoff);
  }
};

// The counts of `stats`, and of a queue in `list`. Tags 32 to 47.
struct QueueCounts {
  std::optional<std::int64_t> ready;
  std::optional<std::int64_t> delayed;
  std::optional<std::int64_t> leased;
  std::optional<std::int64_t> dead;
  std::optional<std::int64_t> workers;
  std::optional<std::int64_t> oldest;
  std::optional<std::int64_t> blocked;  // Those of `ready` that wait for their key, if any do.
  std::optional<bool> paused;

  static void fields(auto& self, auto&& visit) {
    visit(32, "ready", self.ready);
    visit(33, "delayed", self.delayed);
    visit(34, "leased", self.leased);
    visit(35, "dead", self.dead);
    visit(36, "workers", self.workers);
    visit(37, "oldest", self.oldest);
    visit(38, "blocked", self.blocked);
    visit(39, "paused", self.paused);
  }
};

struct PartitionCounts : QueueCounts {
  std::int64_t partition = 0;
  std::optional<std::string> unavailable;  // Why this partition gave no counts.

  static void fields(auto& self, auto&& visit) {
    visit(1, "partition", self.partition);
    visit(2, "unavailable", self.unavailable);
    QueueCounts::fields(self, visit);
  }
};

// One row of `list`. Which members are set depends on the kind.
struct Item : QueueCounts {
  std::string name;
  std::optional<std::int64_t> sets;
  std::optional<std::int64_t> ids;
  std::optional<std::string> leader;
  std::optional<std::int64_t> fence;
  std::optional<std::string> user;
  std::optional<std::string> log;
  std::optional<Seq> seq;
  std::optional<std::int64_t> bytes;
  std::optional<std::string> topic;  // This and the next five: of a consumer group.
  std::optional<std::string> xpath;
  std::optional<std::int64_t> members;
  std::optional<std::int64_t> lag;
  std::optional<bool> durable;
  std::optional<bool> ordered;
  std::optional<std::string> address;  // These six: of a connection or a session.
  std::optional<std::string> protocol;
  std::optional<std::int64_t> age;
  std::optional<std::int64_t> expires_in;
  std::optional<bool> connected;
  std::optional<std::int64_t> backlog;
  std::optional<std::string> queue;  // From here on, of a schedule.
  std::optional<std::string> cron;
  std::optional<std::string> timezone;
  std::optional<std::int64_t> every;
  std::optional<std::int64_t> next;

  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "sets", self.sets);
    visit(3, "ids", self.ids);
    visit(4, "leader", self.leader);
    visit(5, "fence", self.fence);
    visit(6, "user", self.user);
    visit(7, "log", self.log);
    visit(8, "seq", self.seq);
    visit(9, "bytes", self.bytes);
    visit(20, "topic", self.topic);
    visit(21, "xpath", self.xpath);
    visit(22, "members", self.members);
    visit(23, "lag", self.lag);
    visit(24, "durable", self.durable);
    visit(25, "ordered", self.ordered);
    QueueCounts::fields(self, visit);
    visit(48, "queue", self.queue);
    visit(49, "cron", self.cron);
    visit(50, "timezone", self.timezone);
    visit(51, "every", self.every);
    visit(52, "next", self.next);
    visit(56, "address", self.address);
    visit(57, "protocol", self.protocol);
    visit(58, "age", self.age);
    visit(59, "expiresIn", self.expires_in);
    visit(60, "connected", self.connected);
    visit(61, "backlog", self.backlog);
  }
};

// Tags 32 to 127 of a Reply.
struct WorkResults : QueueCounts {
  std::optional<std::string> job;
  std::optional<std::vector<Job>> jobs;
  std::optional<std::int64_t> retry_in;
  std::optional<std::vector<PartitionCounts>> partitions;
  std::optional<std::int64_t> retried;
  std::optional<std::int64_t> max_attempts;
  std::optional<std::int64_t> aging;
  std::optional<std::string> leader;
  std::optional<std::int64_t> fence;
  std::optional<bool> elected;
  std::optional<std::string> receipt;
  std::optional<std::int64_t> added;
  std::optional<std::int64_t> removed;
  std::optional<Names> ids;
  std::optional<std::int64_t> count;
  std::optional<std::vector<Item>> items;
  std::optional<std::int64_t> rate;
  std::optional<std::int64_t> per;
  std::optional<std::int64_t> concurrency;
  std::optional<std::int64_t> backoff;
  std::optional<std::int64_t> time_limit;
  std::optional<std::int64_t> keep_results;
  std::optional<std::int64_t> at;  // A schedule's next tick.
  std::optional<std::string> reason;

  static void fields(auto& self, auto&& visit) {
    QueueCounts::fields(self, visit);
    visit(48, "job", self.job);
    visit(49, "jobs", self.jobs);
    visit(50, "retryIn", self.retry_in);
    visit(51, "partitions", self.partitions);
    visit(52, "retried", self.retried);
    visit(53, "maxAttempts", self.max_attempts);
    visit(54, "aging", self.aging);
    visit(55, "leader", self.leader);
    visit(56, "fence", self.fence);
    visit(57, "elected", self.elected);
    visit(58, "receipt", self.receipt);
    visit(59, "added", self.added);
    visit(60, "removed", self.removed);
    visit(61, "ids", self.ids);
    visit(62, "count", self.count);
    visit(63, "items", self.items);
    visit(64, "rate", self.rate);
    visit(65, "per", self.per);
    visit(66, "concurrency", self.concurrency);
    visit(67, "backoff", self.backoff);
    visit(68, "timeLimit", self.time_limit);
    visit(69, "keepResults", self.keep_results);
    visit(70, "at", self.at);
    visit(71, "reason", self.reason);
  }
};

}  // namespace blaster
