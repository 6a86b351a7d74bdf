#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "broker/core/broker.hpp"

namespace blaster::xmlblaster {

// A session with the core whose replies go to continuations. These run on a later turn, so they
// may make further requests.
class CoreClient final : private ClientSink {
 public:
  using Then = std::function<void(Reply&)>;

  // The core calls these from inside its own work: they may use later() and resume(), no more.
  struct Hooks {
    std::function<void(const Delivery&)> deliver;
    std::function<void(const Event&)> notify;
    std::function<bool()> congested;
    std::function<void(const Error&)> refused;  // A request that was told, not asked.
    // These two are called on a later turn.
    std::function<void()> unpaused;
    std::function<void(const Error&)> dismissed;
  };

  // The user "" is the gateway itself, which the core lets do anything.
  CoreClient(Loop& loop, Broker& broker, const std::string& user, Hooks hooks = {})
      : hooks_{std::move(hooks)},
        timer_{loop, [this] { run_pending(); }},
        session_{broker.open_session(*this, {.user = user})} {}
  ~CoreClient() override { session_.reset(); }

  void ask(Request& request, Then then) {
    request.id = std::to_string(++last_id_);
    asked_.emplace(request.id, std::move(then));
    tell(request);
  }

  void tell(Request& request) { session_->request(request); }

  void later(std::function<void()> action) {
    pending_.push_back(std::move(action));
    timer_.soon();
  }

  // For a callback that must do nothing once this is gone.
  auto guard(auto action) const { return lifetime_.guard(std::move(action)); }

  // What later() holds, now.
  void run_pending() {
    for (auto& action : std::exchange(pending_, {})) action();
  }

  // Call it whenever congestion may have ended.
  void resume() {
    if (!core_waits_ || hooks_.congested()) return;
    core_waits_ = false;
    later([this] { session_->drained(); });
  }

  bool paused() const { return paused_; }

 private:
  void reply(const Reply& reply) override {
    if (auto asked = asked_.extract(reply.id)) {
      later([then = std::move(asked.mapped()), reply = Reply{reply}]() mutable { then(reply); });
    } else if (reply.error && hooks_.refused) {
      hooks_.refused(*reply.error);
    }
  }

  void deliver(const Delivery& delivery) override { hooks_.deliver(delivery); }
  void notify(const Event& event) override {
    if (hooks_.notify) hooks_.notify(event);
  }

  bool congested() const override {
    if (!hooks_.congested || !hooks_.congested()) return false;
    core_waits_ = true;
    return true;
  }

  void pause(bool paused) override {
    paused_ = paused;
    if (!paused && hooks_.unpaused) later(hooks_.unpaused);
  }

  void dismiss(const Error& reason) override {
    if (hooks_.dismissed) later([this, reason] { hooks_.dismissed(reason); });
  }

  Hooks hooks_;
  std::map<std::string, Then, std::less<>> asked_;  // By request id.
  std::uint64_t last_id_ = 0;
  std::vector<std::function<void()>> pending_;
  Timer timer_;
  Lifetime lifetime_;
  bool paused_ = false;
  mutable bool core_waits_ = false;  // It has been told of congestion, and not yet of its end.
  std::unique_ptr<RequestSink> session_;
};

}  // namespace blaster::xmlblaster
