#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <stop_token>

#include "client/detail/event_view.hpp"
#include "client/options.hpp"

namespace blaster::client::detail {

// Events on their way from the reactor's thread to the application. They wait encoded, in the
// chunks in which they were read, and are decoded as they are taken. Thread-safe.
class Mailbox {
 public:
  using Taker = std::function<void(Result<Event>)>;

  // An event's `sub` is the client's own name for the subscription, so it is usually cleared.
  Mailbox(std::size_t capacity_bytes, bool keeps_sub)
      : capacity_{capacity_bytes}, keeps_sub_{keeps_sub} {}

  // Adds an event, under the kind that the view has now, to a chunk for `put`.
  static void pack(std::string& chunk, const EventView& event);

  // Returns true when that filled it. It then stays `full` until half of it has been taken, at
  // which point `on_room` is called, on the taker's thread.
  bool put(std::string chunk);
  bool full();
  void on_room(std::function<void()> callback) { on_room_ = std::move(callback); }

  void discard_all_but_gaps();

  // Takers get `reason` once all events are taken.
  void end(const Error& reason);

  // False if none came in time. `event` must be a new one.
  Result<bool> take(Event& event, Millis timeout, const std::stop_token& stop);
  void take(Taker taker);

 private:
  bool has_news() const { return !chunks_.empty() || ended_; }
  // These two unlock.
  Fault pop(Event& event, std::unique_lock<std::mutex>& lock);
  void serve(const Taker& taker, std::unique_lock<std::mutex>& lock);

  const std::size_t capacity_;
  const bool keeps_sub_;
  std::function<void()> on_room_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::string> chunks_;
  std::size_t taken_ = 0;     // Bytes of the first chunk.
  std::deque<Taker> takers_;  // Only while there are no events.
  std::size_t bytes_ = 0;
  bool full_ = false;
  Fault ended_;
};

}  // namespace blaster::client::detail
