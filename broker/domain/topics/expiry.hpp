#pragma once

#include <absl/container/btree_map.h>

#include "broker/log/topic.hpp"

namespace blaster {

// When each topic's current value runs out. A busy topic's time moves on with every message, so the
// schedule only says when to look at it next, which is never too late.
class Expiry {
 public:
  Expiry(Loop& loop, std::function<void(const std::string& topic)> expire)
      : loop_{loop}, expire_{std::move(expire)}, timer_{loop, [this] { run(); }} {}

  // For a value that is `age` old.
  void set(Topic& topic, std::optional<std::int64_t> ttl, Millis age = {}) {
    topic.expires = ttl ? loop_.now() + Millis{*ttl} - age : Instant::max();
    if (topic.expires < topic.next_check) schedule(topic);
  }
  // Nothing runs out before this, when all values have been recovered.
  void start() {
    started_ = true;
    if (!schedule_.empty()) timer_.at(schedule_.begin()->second->next_check);
  }
  // A topic without a value may be forgotten, so it must not stay here.
  void remove(Topic& topic);

 private:
  void schedule(Topic& topic);
  void run();

  Loop& loop_;
  std::function<void(const std::string&)> expire_;
  absl::btree_map<std::pair<Instant, std::string_view>, Topic*> schedule_;
  bool started_ = false;
  Timer timer_;
};

}  // namespace blaster
