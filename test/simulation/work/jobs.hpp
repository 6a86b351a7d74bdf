#pragma once

#include "test/simulation/sim/stories.hpp"

namespace blaster::test {

// A request's fields for the queue "q" of the domain JOBS.
inline std::string in_q(const std::string& more = {}) {
  return R"("domain":"JOBS","queue":"q")" + (more.empty() ? "" : ',' + more);
}

inline std::string put_job(SimClient& client, const std::string& data, int priority = 0) {
  const auto fields = field("data", data) + R"(,"priority":)" + std::to_string(priority);
  return client.call("enqueue", in_q(fields)).job.value();
}

// Leases that outlast any story.
inline std::vector<Job> take_jobs(SimClient& client, int max = 1) {
  return client.call("pull", in_q(R"("lease":3600000,"max":)" + std::to_string(max))).jobs.value();
}

}  // namespace blaster::test
