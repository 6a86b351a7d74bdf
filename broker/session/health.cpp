#include "broker/session/health.hpp"

#include "broker/routing/group_bindings.hpp"
#include "broker/session/node_status.hpp"

namespace blaster {

Measurements measure(const SessionContext& node) {
  auto taken = node.measurements;
  for (auto* master_domains : own_domains(node)) {
    taken.commits.add(master_domains->journal().commit_times());
  }
  const auto& limits = node.config.limits;
  taken.memory = {{"limits/logMemoryBytes", node.memory.recent_bytes(), limits.log_memory_bytes},
                  {"limits/valueBytes", node.memory.usage().value_bytes, limits.value_bytes}};
  return taken;
}

// A slave that is cut off from its master is ready: it keeps writes, and serves what it has. So is
// a node whose store is full, since only its clients can empty it.
Fault check_ready(const SessionContext& node) {
  if (node.draining) return Error{Code::unavailable, "the node is stopping"};
  for (const auto& [name, binding] : node.groups->all()) {
    if (binding.status().leader.empty()) {
      return Error{Code::unavailable, "the group '" + name + "' has no leader; see `status`"};
    }
  }
  for (auto* master_domains : own_domains(node)) {
    if (std::ranges::any_of(master_domains->logs(), &TopicLog::loading)) {
      return Error{Code::unavailable, "the node is still loading its topics' values"};
    }
  }
  return std::nullopt;
}

}  // namespace blaster
