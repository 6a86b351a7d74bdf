#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <stop_token>

#include "client/options.hpp"
#include "client/wire/event.hpp"

namespace blaster::client::detail {

// Events on their way from the reactor's thread to the application. Thread-safe.
class Mailbox {
 public:
  using Taker = std::function<void(Result<Event>)>;

  explicit Mailbox(std::size_t capacity_bytes) : capacity_{capacity_bytes} {}

  // Returns true when that filled it. It then stays `full` until half of it has been taken, at
  // which point `on_room` is called, on the taker's thread.
  bool put(Event event);
  bool full();
  void on_room(std::function<void()> callback) { on_room_ = std::move(callback); }

  // Takers get `reason` once all events are taken.
  void end(const Error& reason);

  std::optional<Result<Event>> take(Millis timeout, const std::stop_token& stop);
  void take(Taker taker);

 private:
  Result<Event> pop(std::unique_lock<std::mutex>& lock);  // Unlocks.

  const std::size_t capacity_;
  std::function<void()> on_room_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Event> events_;
  std::deque<Taker> takers_;  // Only while there are no events.
  std::size_t bytes_ = 0;
  bool full_ = false;
  Fault ended_;
};

}  // namespace blaster::client::detail
