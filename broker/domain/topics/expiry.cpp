#include "broker/domain/topics/expiry.hpp"

namespace blaster {

void Expiry::set(const std::string& topic, Duration left) {
  clear(topic);
  const auto due = loop_.now() + left;
  by_topic_[topic] = schedule_.emplace_hint(schedule_.end(), due, topic);
  timer_.by(due);
}

void Expiry::clear(const std::string& topic) {
  if (by_topic_.empty()) return;
  const auto found = by_topic_.find(topic);
  if (found == by_topic_.end()) return;
  schedule_.erase(found->second);
  by_topic_.erase(found);
}

void Expiry::run() {
  constexpr int kPerTurn = 256;
  for (int done = 0; done < kPerTurn && !schedule_.empty(); ++done) {
    if (schedule_.begin()->first > loop_.now()) break;
    const auto topic = schedule_.begin()->second;
    clear(topic);
    expire_(topic);
  }
  if (!schedule_.empty()) timer_.at(schedule_.begin()->first);
}

}  // namespace blaster
