#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "broker/base/loop.hpp"

namespace blaster {

// When each topic's current value runs out.
class Expiry {
 public:
  Expiry(Loop& loop, std::function<void(const std::string& topic)> expire)
      : loop_{loop}, expire_{std::move(expire)}, timer_{loop, [this] { run(); }} {}

  void set(const std::string& topic, Duration left);
  void clear(const std::string& topic);
  bool empty() const { return by_topic_.empty(); }

 private:
  using Schedule = std::multimap<Instant, std::string>;
  void run();

  Loop& loop_;
  std::function<void(const std::string&)> expire_;
  Schedule schedule_;
  absl::flat_hash_map<std::string, Schedule::iterator> by_topic_;
  Timer timer_;
};

}  // namespace blaster
