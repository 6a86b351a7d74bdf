#include "client/detail/bookmark.hpp"

namespace blaster::client::detail {
namespace {

constexpr std::size_t kRememberedMids = 100'000;

std::string topic_key(const Event& event) { return event.domain + '\0' + event.topic; }

}  // namespace

Bookmark::Bookmark(const std::vector<Position>& start) {
  for (const auto& position : start) logs_[position.log].position = position.seq;
}

bool Bookmark::admit(Event& event) {
  using Kind = Event::Kind;
  if (event.kind == Kind::gap) {
    if (event.reset) start_over(event);
    return true;
  }
  const bool is_new = event.log.empty() || advance(event);
  if (event.kind == Kind::progress) return false;
  if (event.kind == Kind::message) return is_new && (event.mid.empty() || admit_by_mid(event));
  if (!is_new && event.kind != Kind::correct) return false;
  if (const auto last = last_mids_.find(topic_key(event)); last != last_mids_.end()) {
    last->second = event.mid;
  }
  return true;
}

std::vector<Position> Bookmark::positions() const {
  std::vector<Position> positions;
  for (const auto& [name, log] : logs_) {
    if (log.position) positions.push_back({name, *log.position});
  }
  return positions;
}

// False if the event's place in its log has been passed already.
bool Bookmark::advance(const Event& event) {
  auto& log = logs_[event.log];
  if (event.initial)
    return event.seq > std::exchange(log.initial, std::max(log.initial, event.seq));
  if (log.position && event.seq <= *log.position) return false;
  log.position = event.seq;
  return true;
}

bool Bookmark::admit_by_mid(Event& event) {
  auto topic = topic_key(event);
  if (!mids_.insert(event.mid).second) {
    // The master may have put other values before this one, and those have just been handed over.
    const auto last = last_mids_.find(topic);
    if (event.dirty || last == last_mids_.end() || last->second == event.mid) return false;
    last->second = event.mid;
    event.kind = Event::Kind::correct;
    return true;
  }
  last_mids_[topic] = event.mid;
  sightings_.push_back({event.mid, std::move(topic)});
  if (sightings_.size() > kRememberedMids) {
    const auto& oldest = sightings_.front();
    const auto last = last_mids_.find(oldest.topic);
    if (last != last_mids_.end() && last->second == oldest.mid) last_mids_.erase(last);
    mids_.erase(oldest.mid);
    sightings_.pop_front();
  }
  return true;
}

// The application is told to forget the domain's values, so the current ones are no repeats. If the
// log still exists, it gets its position back from the `progress` that follows them.
void Bookmark::start_over(const Event& gap) {
  logs_.erase(gap.log);
  sightings_.clear();
  mids_.clear();
  last_mids_.clear();
}

}  // namespace blaster::client::detail
