#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "client/detail/event_view.hpp"

namespace blaster::client::detail {

// What a subscription has seen, so that it can be made again with nothing missed or repeated.
class ResumeState {
 public:
  explicit ResumeState(const std::vector<Position>& start);

  // Notes an event, and says whether the application should have it. May turn it into a `correct`,
  // or give it a body that lasts until the next call.
  bool admit(EventView& event);

  // For `after`.
  std::vector<Position> positions() const;

 private:
  struct Log {
    std::string domain;
    std::optional<Seq> position;       // Empty until the initial values have all come.
    std::optional<std::int64_t> time;  // Of the event there.
    Seq initial = 0;                   // They come in order of `seq`, and this is the last.
  };
  struct Seen {
    std::string mid;
    std::string topic;  // With its domain.
  };

  // What the application last got on a topic.
  struct Value {
    std::string mid;
    bool logged = false;     // Its place in the log has been passed.
    std::string last_seen;   // This value is forgotten with that `mid`.
    std::string entry_node;  // The node at which it was published.
  };

  bool advance(const EventView& event);
  bool admit_by_mid(EventView& event);
  bool admit_as_correction(EventView& repeat, const std::string& topic);
  void start_over(EventView& gap);

  std::map<std::string, Log, std::less<>> logs_;
  std::string amended_gap_;

  // In a dirty-read domain, a message may be seen before it has a place in the log, and again
  // there.
  std::deque<Seen> seen_;
  std::unordered_set<std::string> mids_;
  std::unordered_map<std::string, Value> values_;  // By topic.
};

}  // namespace blaster::client::detail
