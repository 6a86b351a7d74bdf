#pragma once

#include <functional>

#include "broker/core/broker.hpp"

namespace blaster {

// One request on a session of its own. Destroying it abandons the request.
class OneShotRequest final : private ClientSink {
 public:
  // `done` gets the reply, without an id, on a later turn. It may destroy this.
  OneShotRequest(Loop& loop, Broker& broker, const Login& login, Request request,
                 std::function<void(Reply)> done)
      : done_{std::move(done)},
        answer_{loop, [this] { std::exchange(done_, nullptr)(std::move(reply_)); }},
        session_{
            broker.open_connection(*this, {login.user, false, login.claims, login.allowance})} {
    request.id = "0";
    session_->request(request);
  }

 private:
  void reply(const Reply& reply) override {
    if (!done_ || answer_.armed()) return;
    reply_ = reply;
    reply_.id.clear();
    answer_.soon();
  }
  void dismiss(const Error& reason) override { reply(refusal(reason)); }
  void deliver(const Delivery&) override {}
  void notify(const Event&) override {}
  bool congested() const override { return false; }
  void pause(bool) override {}

  std::function<void(Reply)> done_;
  Reply reply_;
  Timer answer_;
  std::unique_ptr<RequestSink> session_;
};

}  // namespace blaster
