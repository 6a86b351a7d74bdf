#pragma once

#include <deque>

#include "broker/domain/leasing/checks.hpp"
#include "broker/log/stored_slice.hpp"
#include "broker/session/work/proxy_context.hpp"

namespace blaster::work {

// Brings a connection the messages of its user's inbox in one domain, by long polls. It asks for no
// more while the client is congested; the master bounds how many are out and not yet done.
class InboxReader {
 public:
  // It is told of each lease as that begins.
  using Leased = std::function<void(std::string_view receipt, Millis lease)>;

  InboxReader(const QueueProxyContext& context, const ClientEvents& client, Command poll,
              Leased leased)
      : context_{context}, client_{client}, poll_{std::move(poll)}, leased_{std::move(leased)} {
    poll_.request.max = kMessagesPerPoll;
    poll_.request.wait =
        context.long_poll({poll_.request.domain.value_or(""), poll_.partition}).count();
    timer_.soon();
  }

  void drained() { timer_.soon(); }

  // Tells the client that nothing more will come.
  void end(const Error& reason) {
    if (std::exchange(ended_, true)) return;
    lifetime_.renew();
    fetched_.clear();
    const auto& poll = poll_.request;
    client_.notify(
        {.kind = Event::Kind::error, .sub = poll.sub, .domain = *poll.domain, .error = reason});
  }

  // Gives back what has been leased to it and not shown to the client. It is destroyed next.
  void stop(Responder done) {
    if (ended_) return done({});
    lifetime_.renew();
    poll_.request.replace = poll_.request.stop = true;
    poll_.request.wait.reset();
    context_.calls.call(std::move(poll_), std::move(done));
  }

  bool ended() const { return ended_; }

 private:
  static constexpr std::int64_t kMessagesPerPoll = 128;

  void act() {
    for (; !fetched_.empty() && !client_.congested(); fetched_.pop_front()) {
      auto& job = fetched_.front();
      Event event;
      try {
        event = to_event(from_stored(job.data).front(), "");
      } catch (const binary::Malformed&) {
        return end({Code::bad_request,
                    "the inbox's master sent a message that cannot be read; run "
                    "the same version on all nodes"});
      }
      poll_.request.seq = static_cast<Seq>(job.fence.value_or(0));
      event.sub = poll_.request.sub;
      event.receipt = job.receipt.value_or("");
      if (event.domain.starts_with(kNodeDomainPrefix)) event.domain.clear();
      client_.notify(event);
    }
    if (out_ || ended_ || !fetched_.empty() || client_.congested()) return;
    out_ = true;
    context_.calls.call(Command{poll_},
                        {lifetime_.watch(), [this](Reply&& reply) { take(std::move(reply)); }});
  }

  void take(Reply&& reply) {
    out_ = false;
    // Messages may have been leased to a poll that failed, so the next one asks for them again.
    poll_.request.replace = reply.error.has_value();
    if (reply.error)
      return is_transient(*reply.error) ? timer_.after(kResendPause) : end(*reply.error);
    for (auto& job : std::move(reply.jobs).value_or(std::vector<Job>{})) {
      if (job.receipt) leased_(*job.receipt, Millis{poll_.request.lease.value_or(kDefaultLease)});
      fetched_.push_back(std::move(job));
    }
    timer_.soon();
  }

  const QueueProxyContext& context_;
  const ClientEvents& client_;
  Command poll_;
  Leased leased_;
  std::deque<Job> fetched_;
  bool out_ = false;
  bool ended_ = false;
  Timer timer_{context_.loop, [this] { act(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::work
