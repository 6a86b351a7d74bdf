#include "broker/domain/topics/expiry.hpp"

namespace blaster {

void Expiry::remove(Topic& topic) {
  schedule_.erase({std::exchange(topic.next_check, Instant::max()), topic.name()});
}

void Expiry::schedule(Topic& topic) {
  remove(topic);
  topic.next_check = topic.expires;
  schedule_[{topic.next_check, topic.name()}] = &topic;
  if (started_) timer_.by(topic.next_check);
}

void Expiry::run() {
  constexpr int kPerTurn = 256;
  for (int done = 0; done < kPerTurn && !schedule_.empty(); ++done) {
    auto& topic = *schedule_.begin()->second;
    if (topic.next_check > loop_.now()) break;
    remove(topic);
    if (topic.expires <= loop_.now()) {
      expire_(topic.name());
    } else if (topic.expires != Instant::max()) {
      schedule(topic);
    }
  }
  if (!schedule_.empty()) timer_.at(schedule_.begin()->second->next_check);
}

}  // namespace blaster
