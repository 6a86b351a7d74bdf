#include "test/simulation/replica/sim_links.hpp"

#include <algorithm>
#include <utility>

namespace blaster::test {

std::optional<Instant> earlier(std::optional<Instant> one, std::optional<Instant> other) {
  return one && (!other || *one < *other) ? one : other;
}

void SimLinks::open(const std::string& a, const std::string& b) {
  for (const auto& [from, to] : {std::pair{a, b}, std::pair{b, a}}) {
    auto& lane = lanes_[to][from];
    if (std::exchange(lane.open, true)) continue;
    for (auto& arrival : lane.arrivals) arrival.when = std::min(arrival.when, now_);
    lane.arrivals.push_back({from, std::nullopt, true, within(10 * latency)});
  }
}

void SimLinks::close(const std::string& a, const std::string& b, Duration noticed_within) {
  close_lane(a, b, noticed_within);
  close_lane(b, a, noticed_within);
}

void SimLinks::close_lane(const std::string& from, const std::string& to, Duration noticed_within) {
  auto& lane = lanes_[to][from];
  if (!std::exchange(lane.open, false)) return;
  for (auto lost = random_() % (lane.arrivals.size() + 1); lost > 0; --lost) {
    const auto& frame = lane.arrivals.back().frame;
    if (!frame) break;
    lane.bytes -= frame->size();
    lane.arrivals.pop_back();
  }
  lane.arrivals.push_back({from, std::nullopt, false, within(noticed_within)});
}

void SimLinks::forget(const std::string& member, Duration noticed_within) {
  for (auto& [other, lane] : lanes_[member]) {
    close_lane(member, other, noticed_within);
    lane = {.held = lane.held};
  }
}

void SimLinks::hold(const std::string& from, const std::string& to, bool trickling) {
  lanes_[to][from].held = true;
  lanes_[to][from].trickling = trickling;
}

void SimLinks::release_all() {
  for (auto& [to, lanes] : lanes_) {
    for (auto& [from, lane] : lanes) lane.held = lane.trickling = false;
  }
}

void SimLinks::send(const std::string& from, const std::string& to, std::string_view frame) {
  auto& lane = lanes_[to][from];
  // Until the sender has learnt of a new link, it takes it to be down or writes to the old one.
  const auto& back = lanes_[from][to];
  const bool change_is_unheard = std::any_of(back.arrivals.begin(), back.arrivals.end(),
                                             [](const Arrival& arrival) { return !arrival.frame; });
  if (!lane.open || change_is_unheard) return;
  lane.arrivals.push_back({from, std::string{frame}, false, within(latency)});
  lane.bytes += frame.size();
  largest_backlog = std::max(largest_backlog, lane.bytes);
}

std::size_t SimLinks::backlog(const std::string& from, const std::string& to) {
  return lanes_[to][from].bytes;
}

bool SimLinks::trickles(const std::string& from, const std::string& to) {
  return lanes_[to][from].trickling;
}

std::optional<Instant> SimLinks::next(const std::string& to) {
  std::optional<Instant> when;
  for (const auto& [from, lane] : lanes_[to]) {
    if (!lane.held && !lane.arrivals.empty()) when = earlier(when, lane.arrivals.front().when);
  }
  return when;
}

std::optional<SimLinks::Arrival> SimLinks::take(const std::string& to) {
  for (auto& [from, lane] : lanes_[to]) {
    if (lane.held || lane.arrivals.empty() || lane.arrivals.front().when > now_) continue;
    auto arrival = std::move(lane.arrivals.front());
    lane.arrivals.pop_front();
    if (arrival.frame) lane.bytes -= arrival.frame->size();
    return arrival;
  }
  return std::nullopt;
}

Instant SimLinks::within(Duration limit) {
  return now_ + Duration{1 + random_() % static_cast<std::uint64_t>(limit.count())};
}

}  // namespace blaster::test
