#include "broker/domain/leasing/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "broker/base/lookup.hpp"
#include "broker/base/names.hpp"

namespace blaster::work {
namespace {

// Keeps the first thing that is wrong with a request.
class Inspection {
 public:
  Inspection(const Request& request, const Limits& limits) : request_{request}, limits_{limits} {}

  Fault run() {
    shared_fields();
    own_fields();
    return std::move(fault_);
  }

 private:
  // Every request passes some twenty tests, so those are inline and this is not.
  template <class... Arguments>
  [[gnu::cold, gnu::noinline]] void refuse(Code code, fmt::format_string<Arguments...> text,
                                           Arguments&&... arguments) {
    if (!fault_) fault_ = Error{code, fmt::format(text, std::forward<Arguments>(arguments)...)};
  }

  [[gnu::always_inline]] void need(bool given, std::string_view what) {
    if (!given) refuse(Code::bad_request, "`{}` needs {}", name_of(request_.op), what);
  }

  [[gnu::always_inline]] void size(std::string_view field, std::size_t size, std::size_t most,
                                   std::string_view unit) {
    if (size <= most) return;
    refuse(Code::too_large, "`{}` has {} {}; the most allowed is {}", field, size, unit, most);
  }

  [[gnu::always_inline]] void text(std::string_view field, std::string_view value) {
    if (!fault_ && !value.empty()) fault_ = check_name(field, value);
  }

  [[gnu::always_inline]] void names(std::string_view field, const Names& values) {
    size(field, values.size(), kMaxPageItems, "items");
    for (const auto& value : values) {
      if (value.empty()) refuse(Code::bad_request, "`{}` holds an empty name; remove it", field);
      text(field, value);
    }
  }

  [[gnu::always_inline]] void range(std::string_view field,
                                    const std::optional<std::int64_t>& value, std::int64_t least,
                                    std::int64_t most, Code if_above = Code::bad_request) {
    if (!value || (*value >= least && *value <= most)) return;
    refuse(*value > most ? if_above : Code::bad_request, "`{}` is {}; it must be from {} to {}",
           field, *value, least, most);
  }

  [[gnu::always_inline]] void scalar(std::string_view field, const std::optional<Scalar>& value) {
    if (!value) return;
    if (value->text) size(field, value->text->size(), kMaxNameBytes, "bytes");
    if (value->number.has_value() == value->text.has_value() ||
        !std::isfinite(value->number.value_or(0))) {
      refuse(Code::bad_request, "`{}` must be a finite number or a string", field);
    }
  }

  void shared_fields() {
    const auto& r = request_;
    if (r.domain && !r.domain->empty()) fault_ = check_domain(*r.domain);
    text("queue", r.queue);
    names("queues", r.queues);
    text("job", r.job);
    text("name", r.name);
    text("candidate", r.candidate);
    text("key", r.key);
    text("unique", r.unique);
    text("cron", r.cron);
    text("timezone", r.timezone);
    scalar("progress", r.job_progress);
    text("registry", r.registry);
    text("set", r.set);
    names("ids", r.ids);
    scalar("value", r.value);
    size("receipts", r.receipts.size(), kMaxPageItems, "items");
    size("reason", r.reason.size(), kMaxReasonBytes, "bytes");
    size("page", r.page.size(), 2 * kMaxNameBytes, "bytes");
    using Priority = std::numeric_limits<std::int32_t>;
    range("priority", r.priority, Priority::min(), Priority::max());
    range("delay", r.delay, 0, kMaxDuration);
    range("lease", r.lease, 1, kMaxDuration);
    range("period", r.period, 1, kMaxDuration);
    range("wait", r.wait, 0, kMaxWait);
    range("aging", r.aging, 0, kMaxAging);
    range("maxAttempts", r.max_attempts, 1, kMaxAttempts);
    range("max", r.max, 1, kMaxPageItems, Code::too_large);
    range("limit", r.limit, 1, kMaxPageItems, Code::too_large);
  }

  void own_fields() {
    const auto& r = request_;
    switch (r.op) {
      case Op::list:
        return need(r.kind == "queues" || r.kind == "registries" || r.kind == "elections" ||
                        r.kind == "schedules",
                    "a `kind`: queues, schedules, registries, elections, durables, groups, "
                    "connections or sessions");
      case Op::remove:
        return need(r.queue.empty() != r.registry.empty(), "either a `queue` or a `registry`");
      case Op::worker:
      case Op::pull:
        return need(r.stop || !r.queue.empty() || !r.queues.empty(), "a `queue` or `queues`");
      case Op::done:
        return done_fields();
      case Op::fail:
        need(!r.snooze || !r.dead, "`snooze` or `dead`, not both");
        [[fallthrough]];
      case Op::extend:
        return need(!r.receipt.empty() && r.receipts.empty(), "one `receipt`");
      case Op::schedule:
        return schedule_fields();
      case Op::elect:
      case Op::unschedule:
        return need(!r.name.empty(), "a `name`");
      case Op::register_ids:
      case Op::unregister_ids:
      case Op::query:
        return registry_fields();
      case Op::inbox:
      case Op::work_notice:
        return;
      default:
        return queue_fields();
    }
  }

  void queue_fields() {
    const auto& r = request_;
    need(!r.queue.empty(), "a `queue`");
    if (r.op == Op::modify || r.op == Op::cancel || r.op == Op::result)
      need(!r.job.empty(), "a `job`");
    if (r.op == Op::modify) {
      need(r.priority || r.delay || r.data || !r.content_type.empty() || !r.headers.empty(),
           "a `priority`, a `delay` or a payload");
      payload();
    } else if (r.op == Op::configure) {
      settings();
    } else if (r.op == Op::peek || r.op == Op::purge) {
      need(r.job.empty() || r.state.empty(), "a `job` or a `state`, not both");
      need((r.op == Op::peek && r.state.empty()) || holds(kStateNames, r.state),
           "a `state` of ready, delayed, leased or dead");
    } else if (r.op == Op::buckets) {
      need(r.count.has_value(), "a `count`");
      range("count", r.count, 1, kMaxBuckets, Code::too_large);
    }
  }

  void settings() {
    const auto& r = request_;
    range("rate", r.rate, 0, kMaxLimit);
    range("per", r.per, 1, kMaxDuration);
    range("concurrency", r.concurrency, 0, kMaxLimit);
    range("backoff", r.backoff, 0, kMaxDuration);
    range("timeLimit", r.time_limit, 0, kMaxDuration);
    range("keepResults", r.keep_results, 0, kMaxDuration);
  }

  void done_fields() {
    const auto& r = request_;
    const auto receipts = r.receipts.size() + (r.receipt.empty() ? 0 : 1);
    need(receipts != 0, "a `receipt` or `receipts`");
    need(!r.data || receipts == 1, "just one receipt for a result; report each job by itself");
    need(r.data || (r.content_type.empty() && r.headers.empty()),
         "`data` to go with its `contentType` or `headers`");
    payload();
  }

  void schedule_fields() {
    const auto& r = request_;
    need(!r.name.empty() && !r.queue.empty() && r.data, "a `name`, a `queue` and a payload");
    need(!r.queue.starts_with("__sys__"), "a `queue` whose name does not start with __sys__");
    need(r.cron.empty() == r.every.has_value(), "either `cron` or `every`");
    need(r.timezone.empty() || !r.every, "no `timezone` with `every`, which counts milliseconds");
    range("every", r.every, 1, kMaxDuration);
    range("ttl", r.ttl, 1, kMaxDuration);
    payload();
  }

  void payload() {
    const auto& r = request_;
    if (r.data) size("data", r.data->size(), limits_.message_bytes, "bytes");
    text("contentType", r.content_type);
    size("headers", bytes_of(r.headers), limits_.header_bytes, "bytes");
  }

  void registry_fields() {
    const auto& r = request_;
    need(!r.registry.empty(), "a `registry`");
    if (r.op == Op::register_ids) need(!r.set.empty(), "a `set`");
    if (r.op != Op::query) return;
    need(r.where.has_value(), "a `where`");
    if (r.where) size("where", terms(*r.where, 1), kMaxQueryTerms, "terms");
  }

  std::size_t terms(const Where& where, std::size_t depth) {
    size("where", depth, kMaxNesting, "levels");
    if (fault_) return 0;
    if (where.kind == Where::Kind::set) {
      need(!where.set.empty() && where.operands.empty(), "a set's name in each term of `where`");
      text("set", where.set);
      scalar("from", where.from);
      scalar("to", where.to);
      need(!where.from || !where.to || where.from->text.has_value() == where.to->text.has_value(),
           "`from` and `to` to be both numbers or both strings");
    } else if (where.kind == Where::Kind::none) {
      need(where.operands.size() == 1, "exactly one term under `not`");
    } else {
      need(where.kind <= Where::Kind::none && !where.operands.empty(),
           "at least one term under `and` and `or`");
    }
    std::size_t count = 1;
    for (const auto& operand : where.operands) count += terms(operand, depth + 1);
    return count;
  }

  const Request& request_;
  const Limits& limits_;
  Fault fault_;
};

}  // namespace

Fault check_request(const Request& request, const Limits& limits) {
  return Inspection{request, limits}.run();
}

Fault check_job_options(const Extras& extras) {
  if (auto fault = check_range("ttl", extras.ttl, 1, kMaxDuration)) return fault;
  if (auto fault = check_range("delay", extras.delay, 0, kMaxDuration)) return fault;
  if (auto fault = check_range("maxAttempts", extras.max_attempts, 1, kMaxAttempts)) return fault;
  if (extras.at && extras.delay) {
    return Error{Code::bad_request, "`at` and `delay` both say when the job is due; give one"};
  }
  if (extras.at && *extras.at < 0) {
    return Error{Code::bad_request, "`at` is negative; give the milliseconds since 1970"};
  }
  return check_due_time(extras.delay.value_or(0), extras.ttl);
}

Fault check_due_time(std::int64_t delay, std::optional<std::int64_t> ttl) {
  if (delay > kMaxDuration) {
    return Error{Code::bad_request,
                 fmt::format("`at` is more than {} days ahead; give the milliseconds since 1970",
                             kMaxDuration / kDayMillis)};
  }
  if (!ttl || delay <= 0 || *ttl >= delay) return std::nullopt;
  return Error{
      Code::bad_request,
      fmt::format(
          "`ttl` ends in {} ms, before the job's `delay` or `at` makes it due in "
          "{} ms, so it could never run; make it due sooner, or enqueue it with a longer `ttl`",
          *ttl, delay)};
}

bool changes_settings(const Request& request) {
  return request.max_attempts || request.aging || request.paused || request.rate || request.per ||
         request.concurrency || request.backoff || request.time_limit || request.keep_results;
}

Names queues_named(const Request& request) {
  if (request.queues.empty() && !request.queue.empty()) return Names(1, request.queue);
  auto names = request.queues;
  if (!request.queue.empty()) names.push_back(request.queue);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Few<std::string_view> receipts_named(const Request& request) {
  Few<std::string_view> receipts(request.receipts.begin(), request.receipts.end());
  if (!request.receipt.empty()) receipts.emplace_back(request.receipt);
  return receipts;
}

}  // namespace blaster::work
