#pragma once

#include <deque>
#include <map>
#include <optional>
#include <random>
#include <string>

#include "broker/base/loop.hpp"

namespace blaster::test {

std::optional<Instant> earlier(std::optional<Instant> one, std::optional<Instant> other);

// Ordered links between members. A link that closes loses frames, and each end learns of it in its
// own time.
class SimLinks {
 public:
  struct Arrival {
    std::string from;
    std::optional<std::string> frame;  // Empty: the link has changed.
    bool up = false;
    Instant when;
  };

  SimLinks(std::uint64_t seed, const Instant& now) : random_{seed}, now_{now} {}

  void open(const std::string& a, const std::string& b);
  void close(const std::string& a, const std::string& b, Duration noticed_within);
  // The member's process has ended.
  void forget(const std::string& member, Duration noticed_within);
  // Frames wait, and nobody is told. With `trickling`, bytes of the first one keep arriving.
  void hold(const std::string& from, const std::string& to, bool trickling = false);
  void release_all();

  void send(const std::string& from, const std::string& to, std::string_view frame);
  std::size_t backlog(const std::string& from, const std::string& to);
  bool trickles(const std::string& from, const std::string& to);
  std::optional<Instant> next(const std::string& to);
  std::optional<Arrival> take(const std::string& to);

  Duration latency = Millis{2};  // At most.
  std::size_t largest_backlog = 0;

 private:
  struct Lane {
    bool open = false;
    bool held = false;
    bool trickling = false;
    std::deque<Arrival> arrivals;
    std::size_t bytes = 0;
  };
  void close_lane(const std::string& from, const std::string& to, Duration noticed_within);
  Instant within(Duration limit);

  std::mt19937_64 random_;
  const Instant& now_;
  std::map<std::string, std::map<std::string, Lane>> lanes_;  // By receiver, then sender.
};

}  // namespace blaster::test
