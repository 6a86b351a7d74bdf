#include "broker/session/work/inbox_reader.hpp"

namespace blaster::work {
namespace {

constexpr std::int64_t kMessagesPerPoll = 128;

}  // namespace

InboxReader::InboxReader(const QueueProxyContext& context, ClientSink& client, Command poll)
    : context_{context}, client_{client}, poll_{std::move(poll)}, timer_{context.loop, [this] {
                                                                           act();
                                                                         }} {
  poll_.request.max = kMessagesPerPoll;
  poll_.request.wait = kLongPoll.count();
  timer_.soon();
}

void InboxReader::act() {
  for (; !fetched_.empty() && !client_.congested(); fetched_.pop_front()) {
    auto& job = fetched_.front();
    Event event;
    try {
      event = to_event(decode_message(job.data), "");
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
  context_.dispatcher.call(Command{poll_},
                           {lifetime_.watch(), [this](Reply&& reply) { take(std::move(reply)); }});
}

void InboxReader::take(Reply&& reply) {
  out_ = false;
  // Messages may have been leased to a poll that failed, so the next one asks for them again.
  poll_.request.replace = reply.error.has_value();
  if (reply.error)
    return is_transient(*reply.error) ? timer_.after(kResendPause) : end(*reply.error);
  if (reply.jobs) std::move(reply.jobs->begin(), reply.jobs->end(), std::back_inserter(fetched_));
  timer_.soon();
}

void InboxReader::end(const Error& reason) {
  if (std::exchange(ended_, true)) return;
  lifetime_.renew();
  fetched_.clear();
  Event event{Event::Kind::error};
  event.sub = poll_.request.sub;
  event.domain = *poll_.request.domain;
  event.error = reason;
  client_.notify(event);
}

}  // namespace blaster::work
