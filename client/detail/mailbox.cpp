#include "client/detail/mailbox.hpp"

namespace blaster::client::detail {
namespace {

std::size_t weight_of(const Event& event) {
  auto bytes = sizeof event + event.topic.size() + event.data.size() + event.meta.size();
  for (const auto& header : event.headers) {
    bytes += sizeof header + header.name.size() + header.value.size();
  }
  return bytes;
}

}  // namespace

bool Mailbox::put(Event event) {
  std::unique_lock lock{mutex_};
  if (!takers_.empty()) {
    const auto taker = std::move(takers_.front());
    takers_.pop_front();
    lock.unlock();
    taker(std::move(event));
    return false;
  }
  bytes_ += weight_of(event);
  events_.push_back(std::move(event));
  full_ |= bytes_ >= capacity_;
  changed_.notify_one();
  return full_;
}

bool Mailbox::full() {
  const std::lock_guard lock{mutex_};
  return full_;
}

void Mailbox::end(const Error& reason) {
  std::unique_lock lock{mutex_};
  ended_ = reason;
  const auto takers = std::exchange(takers_, {});
  changed_.notify_all();
  lock.unlock();
  for (const auto& taker : takers) taker(reason);
}

std::optional<Result<Event>> Mailbox::take(Millis timeout, const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  const auto has_news = [&] { return !events_.empty() || ended_; };
  const Millis longest = std::chrono::years{100};  // Beyond this the clock's sums overflow.
  if (!changed_.wait_for(lock, stop, std::min(timeout, longest), has_news)) return {};
  return pop(lock);
}

void Mailbox::take(Taker taker) {
  std::unique_lock lock{mutex_};
  if (events_.empty() && !ended_) return takers_.push_back(std::move(taker));
  taker(pop(lock));
}

Result<Event> Mailbox::pop(std::unique_lock<std::mutex>& lock) {
  if (events_.empty()) {
    auto reason = *ended_;
    lock.unlock();
    return reason;
  }
  bytes_ -= weight_of(events_.front());
  Result<Event> event{std::move(events_.front())};
  events_.pop_front();
  const bool made_room = full_ && bytes_ <= capacity_ / 2;
  if (made_room) full_ = false;
  lock.unlock();
  if (made_room) on_room_();
  return event;
}

}  // namespace blaster::client::detail
