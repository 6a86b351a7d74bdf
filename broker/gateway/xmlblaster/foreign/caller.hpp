#pragma once

#include <deque>
#include <functional>

#include "broker/gateway/xmlblaster/call.hpp"
#include "broker/gateway/xmlblaster/context.hpp"

namespace blaster::xmlblaster {

// This node's session at an xmlBlaster node, over one connection. It makes one call at a time,
// since xmlBlaster does not keep pipelined calls in order.
class ForeignCaller {
 public:
  // The body of the reply. Never called if the session is lost first.
  using Then = std::function<void(const Result<std::string_view>& body)>;
  struct Hooks {
    std::function<void(bool resumed)> logged_in;
    std::function<void(const std::string& problem)> lost;  // Must not destroy this at once.
  };

  ForeignCaller(SocketContext& context, CallbackChannel& channel, const SocketPeer& peer,
                Hooks hooks);

  void call(std::string method, std::string body, Then then);
  void take_answer(const Frame& frame);
  void acknowledge(const std::string& update_id, std::size_t messages);
  void note_life() { last_heard_ = context_.loop.now(); }

 private:
  struct QueuedCall {
    std::string method;
    std::string body;
    Then then;
  };

  void send_next();
  void finish(const Result<std::string_view>& outcome);
  void take_welcome(const Result<std::string_view>& body);
  void watch();
  void lose(const std::string& problem);

  SocketContext& context_;
  CallbackChannel& channel_;
  std::string peer_;
  Hooks hooks_;
  std::string secret_;
  std::string callback_secret_;
  std::deque<QueuedCall> calls_;  // The first is under way, if `sent_` is set.
  std::optional<Instant> sent_;
  std::string call_id_;
  std::uint64_t pings_ = 0;
  Instant last_heard_ = context_.loop.now();
  Instant pong_ = last_heard_;
  bool lost_ = false;
  Timer watching_{context_.loop, [this] { watch(); }};
};

}  // namespace blaster::xmlblaster
