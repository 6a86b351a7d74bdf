#pragma once

#include <functional>
#include <map>
#include <set>

#include "broker/domain/command.hpp"
#include "broker/domain/queues/holder.hpp"
#include "broker/domain/queues/notice.hpp"

namespace blaster::work {

// The entry nodes that a master has heard from lately, and their workers. Not stored: after a
// restart each node has a whole grace period to show itself, and reports its workers again.
//
// Silence is counted in rounds of a timer, so a master that was itself stopped blames nobody.
class Presence {
 public:
  using Heirs = std::set<Heir>;
  using Vanished = std::function<void(std::uint64_t entry, const Heirs& heirs)>;

  Presence(const DomainContext& context, Vanished vanished);

  // Returns Standing::acquaintance.
  std::uint64_t heard(std::uint64_t entry);
  // The heir counts if the entry is never heard again, and its own connection has not ended.
  void name_heir(std::uint64_t entry, const Heir& heir);
  void drop_heirs(const HolderRange& holders);
  Fault set_workers(std::uint64_t entry, const WorkerCount& count);
  std::int64_t workers(const std::string& queue) const;
  bool empty() const { return entries_.empty(); }

 private:
  struct Entry {
    std::uint64_t acquaintance = 0;
    int silent_rounds = 0;
    std::map<std::string, std::int64_t> workers;
    Heirs heirs;
  };

  void count_round();

  const DomainContext& context_;
  Vanished vanished_;
  std::map<std::uint64_t, Entry> entries_;
  Timer round_;
};

}  // namespace blaster::work
