#include "client/detail/resume_state.hpp"

namespace blaster::client::detail {
namespace {

constexpr std::size_t kRememberedMids = 100'000;

std::string topic_key(const EventView& event) {
  return std::string{event.domain}.append(1, '\0').append(event.topic);
}

}  // namespace

ResumeState::ResumeState(const std::vector<Position>& start) {
  for (const auto& position : start) {
    logs_[position.log] = {.position = position.seq, .time = position.time};
  }
}

bool ResumeState::admit(EventView& event) {
  using Kind = Event::Kind;
  if (event.kind == Kind::gap) {
    if (event.reset) start_over(event);
    return true;
  }
  // A correction can carry a value from further on in the log, so it is no position.
  const bool is_new = event.log.empty() || event.kind == Kind::correct || advance(event);
  if (event.kind == Kind::progress) return false;
  if (event.kind == Kind::message && !event.mid.empty()) return is_new && admit_by_mid(event);
  if (!is_new) return false;
  if (values_.empty()) return true;
  if (const auto value = values_.find(topic_key(event)); value != values_.end()) {
    value->second.mid = event.mid;
    value->second.logged = true;
  }
  return true;
}

std::vector<Position> ResumeState::positions() const {
  std::vector<Position> positions;
  for (const auto& [name, log] : logs_) {
    if (log.position) positions.push_back({name, *log.position, log.time});
  }
  return positions;
}

// False if the event's place in its log has been passed already.
bool ResumeState::advance(const EventView& event) {
  auto found = logs_.find(event.log);
  if (found == logs_.end()) found = logs_.emplace(event.log, Log{}).first;
  auto& log = found->second;
  if (log.domain.empty()) log.domain = event.domain;
  if (event.initial)
    return event.seq > std::exchange(log.initial, std::max(log.initial, event.seq));
  if (log.position && event.seq <= *log.position) return false;
  log.position = event.seq;
  log.time = event.time != 0 ? std::optional{event.time} : std::nullopt;
  // `since` is not exact, so a resume can start among entries that came as initial values.
  return event.seq > log.initial;
}

bool ResumeState::admit_by_mid(EventView& event) {
  auto topic = topic_key(event);
  const std::string mid{event.mid};
  if (!mids_.insert(mid).second) return !event.dirty && admit_as_correction(event, topic);
  values_[topic] = {mid, !event.dirty, mid, std::string{event.entry_node()}};
  seen_.push_back({mid, std::move(topic)});
  if (seen_.size() > kRememberedMids) {
    const auto& oldest = seen_.front();
    const auto value = values_.find(oldest.topic);
    if (value != values_.end() && value->second.last_seen == oldest.mid) values_.erase(value);
    mids_.erase(oldest.mid);
    seen_.pop_front();
  }
  return true;
}

// A repeat is news unless the application's value stands after it in the log. That is certain only
// of a dirty read that entered at the same node: another node's may have been committed first, and
// the node that showed it does not send it again.
bool ResumeState::admit_as_correction(EventView& repeat, const std::string& topic) {
  const auto found = values_.find(topic);
  if (found == values_.end()) return false;
  auto& value = found->second;
  if (value.mid == repeat.mid) value.logged = true;
  if (value.mid == repeat.mid || (!value.logged && value.entry_node == repeat.entry_node()))
    return false;
  value.mid = repeat.mid;
  value.logged = true;
  repeat.kind = Event::Kind::correct;
  return true;
}

// The application is told to forget the domain's values, so the current ones are no repeats. If the
// log still exists, it gets its position back from the `progress` that follows them. If it is
// gone, only the client still knows whose it was.
void ResumeState::start_over(EventView& gap) {
  if (const auto log = logs_.find(gap.log); log != logs_.end()) {
    amended_gap_ = gap.body;
    binary::encode(amended_gap_, Event{.domain = log->second.domain});
    gap.body = amended_gap_;
    logs_.erase(log);
  }
  seen_.clear();
  mids_.clear();
  values_.clear();
}

}  // namespace blaster::client::detail
