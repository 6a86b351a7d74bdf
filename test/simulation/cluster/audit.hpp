#pragma once

#include <map>
#include <set>

#include "test/simulation/sim/sim_cluster.hpp"

namespace blaster::test {

// What a publisher sent and was told. Its data is unique.
struct Published {
  std::string domain;
  std::uint64_t connection = 0;
  std::uint64_t number = 0;  // In the order sent.
  bool persistent = false;
  std::optional<Reply> reply;
  std::string node;          // Where it entered.
  bool outbox_lost = false;  // That node went back to a disk from before its answer.
  bool commit_lost = false;  // Its master went back to a disk that need not have had it.
  bool expires = false;      // Its `ttl` is short.
  bool replaced = false;     // It had `latest`, and so had a later one of its node on its topic.
};

// All that one subscriber has heard, over the connections in which it resumed.
struct Heard {
  std::string name;
  std::string domain;
  std::string topic;  // Empty: all.
  std::vector<std::vector<Event>> connections;
  std::uint64_t came_after = 0;  // It has no claim to what was published up to this number.
};

// The subscriber's position is void, and the numbers that follow may be lower.
inline bool ends_history(const Event& event) {
  return event.kind == Event::Kind::gap && event.reset && event.seq == 0;
}

// Checks the promises against the masters' logs, once the cluster is quiet.
class Audit {
 public:
  Audit(SimCluster& cluster, const std::map<std::string, Published>& published)
      : cluster_{cluster}, published_{published} {}

  // `lossy`: the domain has had memory-only messages, so gaps are possible.
  void check_domain(SimNode& master, const std::string& domain, bool lossy,
                    bool rolled_back = false);
  void check_subscriber(const Heard& heard);

  Names violations;
  std::size_t expired = 0;  // Queued writes that rightly never reached a log.
  std::size_t replaced = 0;
  std::size_t overtaken = 0;  // Logged behind a later write of their connection.

 private:
  struct Truth {
    std::vector<Event> log;
    std::map<std::string, std::string> values;
    bool lossy = false;
    bool rolled_back = false;
  };

  void check_writes(const std::string& domain, const Truth& truth);
  bool is_excused(const Published& missing);
  void count_overtaken(const Truth& truth);
  void check_caches(const std::string& domain, const Truth& truth);
  void check_order(const std::string& where, const std::vector<Event>& events);
  void check_nothing_skipped(const Heard& heard, const Truth& truth);
  void check_last_values(const Heard& heard, const Truth& truth);

  SimCluster& cluster_;
  const std::map<std::string, Published>& published_;
  std::map<std::string, Truth> truths_;
};

}  // namespace blaster::test
