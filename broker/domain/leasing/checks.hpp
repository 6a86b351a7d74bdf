#pragma once

// The bounds on requests about queues, elections and registries. Entry nodes and masters both
// check.

#include <array>

#include "broker/base/few.hpp"
#include "client/wire/request.hpp"
#include "client/wire/write.hpp"
#include "config/limits.hpp"

namespace blaster::work {

constexpr std::int64_t kDayMillis = std::int64_t{24} * 60 * 60 * 1000;
constexpr std::int64_t kMaxDuration = 3650 * kDayMillis;  // A delay, ttl, lease or period.
constexpr std::int64_t kMaxWait = kDayMillis;
constexpr std::int64_t kMaxAging = 24 * kDayMillis;
constexpr std::int64_t kMaxAttempts = 100'000;
constexpr std::int64_t kMaxLimit = 1'000'000'000;  // A `rate` or `concurrency`.
constexpr std::int64_t kMaxBuckets = 100'000;
constexpr std::size_t kMaxReasonBytes = 65'536;
constexpr std::size_t kMaxQueryTerms = 1000;

constexpr std::int64_t kDefaultLease = 30'000;
constexpr std::int64_t kDefaultLeadership = 10'000;
constexpr std::int64_t kDefaultPeekLimit = 100;
constexpr std::int64_t kDefaultLimit = 1000;

// By State.
constexpr std::array<std::string_view, 4> kStateNames{"ready", "delayed", "leased", "dead"};

inline std::size_t bytes_of(const Headers& headers) {
  std::size_t bytes = 0;
  for (const auto& header : headers) bytes += header.name.size() + header.value.size();
  return bytes;
}

// Everything that can be told from the request alone.
Fault check_request(const Request& request, const Limits& limits);
// The same for what an `enqueue` or `send` says of its job.
Fault check_job_options(const Extras& extras);
// For a job that is due so long from now, by its `delay` or `at`.
Fault check_due_time(std::int64_t delay, std::optional<std::int64_t> ttl);

// A `configure` without any only reads them.
bool changes_settings(const Request& request);
// The queues that a `pull` or `worker` names, each once.
Names queues_named(const Request& request);
// The receipts that a `done`, `fail` or `extend` names.
Few<std::string_view> receipts_named(const Request& request);

}  // namespace blaster::work
