#include "client/detail/mailbox.hpp"

namespace blaster::client::detail {
namespace {

constexpr std::size_t kChunkOverhead = sizeof(std::string);

std::size_t weight_of(const std::string& chunk) { return chunk.capacity() + kChunkOverhead; }

// Takes one of `pack`'s events off the front. Flattened, as the walk over `fields` is slow unless
// it is all inline.
[[gnu::flatten]] Fault unpack(binary::Input& chunk, Event& event) {
  const auto kind = static_cast<Event::Kind>(chunk.varint());
  try {
    binary::decode(chunk.nested(), event);
  } catch (const binary::Malformed& problem) {
    return Error{Code::bad_request,
                 std::string{"an event from the node cannot be read: "} + problem.what()};
  }
  event.kind = kind;
  return {};
}

}  // namespace

void Mailbox::pack(std::string& chunk, const EventView& event) {
  binary::put_varint(chunk, static_cast<std::uint64_t>(event.kind));
  binary::put_bytes(chunk, event.body);
}

bool Mailbox::put(std::string chunk) {
  std::unique_lock lock{mutex_};
  bytes_ += weight_of(chunk);
  chunks_.push_back(std::move(chunk));
  while (!takers_.empty() && !chunks_.empty()) {
    const auto taker = std::move(takers_.front());
    takers_.pop_front();
    serve(taker, lock);
    lock.lock();
  }
  const bool full = full_ |= !chunks_.empty() && bytes_ >= capacity_;
  lock.unlock();
  changed_.notify_all();
  return full;
}

bool Mailbox::full() {
  const std::lock_guard lock{mutex_};
  return full_;
}

void Mailbox::discard_all_but_gaps() {
  const std::lock_guard lock{mutex_};
  std::string gaps;
  for (const auto& chunk : std::exchange(chunks_, {})) {
    for (binary::Input rest{std::string_view{chunk}.substr(std::exchange(taken_, 0))};
         !rest.empty();) {
      const auto kind = static_cast<Event::Kind>(rest.varint());
      const auto body = rest.bytes();
      if (kind == Event::Kind::gap) pack(gaps, {.body = body, .kind = kind});
    }
  }
  full_ = false;
  bytes_ = gaps.empty() ? 0 : weight_of(chunks_.emplace_back(std::move(gaps)));
}

void Mailbox::end(const Error& reason) {
  std::unique_lock lock{mutex_};
  ended_ = reason;
  const auto takers = std::exchange(takers_, {});
  changed_.notify_all();
  lock.unlock();
  for (const auto& taker : takers) taker(reason);
}

Result<bool> Mailbox::take(Event& event, Millis timeout, const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  if (!has_news()) {
    const Millis longest = std::chrono::years{100};  // Beyond this the clock's sums overflow.
    if (!changed_.wait_for(lock, stop, std::min(timeout, longest), [&] { return has_news(); })) {
      return false;
    }
  }
  if (auto fault = pop(event, lock)) return std::move(*fault);
  return true;
}

void Mailbox::take(Taker taker) {
  std::unique_lock lock{mutex_};
  if (!has_news() || !takers_.empty()) return takers_.push_back(std::move(taker));
  serve(taker, lock);
}

void Mailbox::serve(const Taker& taker, std::unique_lock<std::mutex>& lock) {
  Event event;
  auto fault = pop(event, lock);
  fault ? taker(std::move(*fault)) : taker(std::move(event));
}

Fault Mailbox::pop(Event& event, std::unique_lock<std::mutex>& lock) {
  if (chunks_.empty()) {
    auto reason = ended_;
    lock.unlock();
    return reason;
  }
  const auto& chunk = chunks_.front();
  binary::Input rest{std::string_view{chunk}.substr(taken_)};
  auto fault = unpack(rest, event);
  if (!keeps_sub_) event.sub.clear();
  taken_ = chunk.size() - rest.rest().size();
  if (rest.empty()) {
    bytes_ -= weight_of(chunk);
    chunks_.pop_front();
    taken_ = 0;
  }
  const bool made_room = full_ && bytes_ <= capacity_ / 2;
  if (made_room) full_ = false;
  lock.unlock();
  if (made_room) on_room_();
  return fault;
}

}  // namespace blaster::client::detail
