#pragma once

#include <deque>

#include "broker/session/work/proxy_context.hpp"

namespace blaster::work {

// A connection's `result` requests. Thousands may be answered at the same moment, so the master
// first leaves out a large payload. Those are then fetched a few at a time, as the client reads.
class LargeResults {
 public:
  LargeResults(const QueueProxyContext& context, const ClientEvents& client)
      : context_{context}, client_{client} {}

  // What takes the master's first answer to the command.
  Responder completing(Command command, Responder respond) {
    return {lifetime_.watch(), [this, command = std::move(command),
                                respond = std::move(respond)](Reply&& reply) mutable {
              if (!reply.body) return respond(std::move(reply));
              waiting_.emplace_back(std::move(command), std::move(respond));
              timer_.soon();
            }};
  }
  std::size_t waiting() const { return waiting_.size(); }
  void drained() {
    if (!waiting_.empty()) timer_.soon();
  }

 private:
  void fetch() {
    constexpr std::size_t kMostUnderWay = 4;
    for (auto room = kMostUnderWay - under_way_;
         room > 0 && !waiting_.empty() && !client_.congested(); --room) {
      auto next = std::move(waiting_.front());
      waiting_.pop_front();
      next.first.request.force = true;
      next.first.request.wait.reset();
      ++under_way_;
      context_.calls.call(std::move(next.first),
                          {lifetime_.watch(), [this, respond = next.second](Reply&& reply) {
                             --under_way_;
                             drained();
                             respond(std::move(reply));
                           }});
    }
  }

  const QueueProxyContext& context_;
  const ClientEvents& client_;
  std::deque<std::pair<Command, Responder>> waiting_;
  std::size_t under_way_ = 0;
  Timer timer_{context_.loop, [this] { fetch(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::work
