#pragma once

#include "broker/base/journal.hpp"
#include "broker/session/lasting/core_caller.hpp"

namespace blaster {

// A feed whose `subscribe` has a `group` and a `session` puts a hold of that name on its group,
// which then keeps messages while the feed's client is away. This takes the hold off once the feed
// has gone, however long its master is out of reach: each has a record until then.
class GroupHolds final : CoreCaller {
 public:
  using Connect = std::function<std::unique_ptr<RequestSink>(ClientSink&, Login)>;

  GroupHolds(Loop& loop, Journal& journal, Connect connect);
  ~GroupHolds() override { set_connection(nullptr); }

  // These take any feed's encoded request, and may be called from inside the core's work.
  void note(std::string_view subscribe);
  void release(std::string_view subscribe);

  // At a start: releases those that none of these requests has.
  void recover(const std::vector<std::string_view>& subscribes);

 private:
  void send_due();
  void retry();

  void reply(const Reply& reply) override { take_answer(reply); }
  void deliver(const Delivery& /*delivery*/) override {}
  void notify(const Event& /*event*/) override {}
  void pause(bool /*paused*/) override {}
  void dismiss(const Error& /*reason*/) override {}
  bool busy() const override { return false; }

  Loop& loop_;
  Journal& journal_;
  Connect connect_;
  std::vector<Request> due_;
  std::vector<Request> failed_;
  Timer timer_{loop_, [this] { send_due(); }};
  Timer retry_timer_{loop_, [this] { retry(); }};
};

}  // namespace blaster
