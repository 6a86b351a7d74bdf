#include "client/detail/unconfirmed.hpp"

namespace blaster::client::detail {
namespace {

// While one ping is unanswered, another follows only after this much, which keeps the pipeline
// full.
constexpr std::size_t kPublishesPerPing = 1000;
constexpr std::size_t kBytesPerPing = 1024 * 1024;

}  // namespace

void Unconfirmed::add(Submission& submission, std::string_view frame) {
  const auto number = ++last_;
  if (calls_.send_unanswered(submission, frame)) {
    if (unpinged_.count++ == 0) unsettled_.insert(unpinged_.first = number);
    unpinged_.payload_bytes += submission.payload_bytes;
    return;
  }
  unsettled_.insert(number);
  submission.answered = [this, number](const Reply& reply) {
    if (reply.error) fail(*reply.error);
    settle(number);
  };
  calls_.add(submission, frame);
}

void Unconfirmed::ping_if_due() {
  const bool is_long =
      unpinged_.count >= kPublishesPerPing || unpinged_.payload_bytes >= kBytesPerPing;
  if (unpinged_.count == 0 || (pings_ > 0 && !is_long)) return;
  ++pings_;
  Request ping;
  ping.op = Op::ping;
  // It has no deadline: a node that reads slowly must slow the publisher, not fill its memory.
  calls_.add_once(ping, kLongestWait, [this, run = std::exchange(unpinged_, {})](Reply& reply) {
    on_pong(run, reply.error);
  });
}

void Unconfirmed::on_pong(const Run& run, const Fault& fault) {
  --pings_;
  if (fault) {
    fail({Code::timeout, "unconfirmed publishes may have been lost: " + calls_.problem()});
    // Those sent after the ping went the same way.
    const auto rest = std::exchange(unpinged_, {});
    queue_.release(rest.count, rest.payload_bytes);
    unsettled_.erase(rest.first);
  } else {
    noticed_ = false;
    ping_if_due();
  }
  queue_.release(run.count, run.payload_bytes);
  settle(run.first);
}

bool Unconfirmed::refused(const Error& error) {
  if (pings_ == 0) return false;
  fail({error.code, "an unconfirmed publish was refused: " + error.message});
  return true;
}

void Unconfirmed::flush(Flushed flushed) {
  flushes_.emplace_back(last_, std::move(flushed));
  settle(0);
}

// Flushes that wait at the same time all hear of a failure, since it may be any one's.
void Unconfirmed::settle(std::uint64_t number) {
  unsettled_.erase(number);
  while (!flushes_.empty() &&
         (unsettled_.empty() || flushes_.front().first < *unsettled_.begin())) {
    const auto flushed = std::move(flushes_.front().second);
    flushes_.pop_front();
    flushed(flushes_.empty() ? std::exchange(failure_, {}) : failure_);
  }
}

void Unconfirmed::fail(const Error& error) {
  if (!failure_) failure_ = error;
  if (!std::exchange(noticed_, true)) notice_(error.message);
}

}  // namespace blaster::client::detail
