#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "broker/base/loop.hpp"
#include "broker/session/ports.hpp"

namespace blaster {
class Broker;
}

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
  CoreClient(Loop& loop, Broker& broker, const std::string& user, Hooks hooks = {});
  ~CoreClient() override;

  void ask(Request& request, Then then);
  void tell(Request& request) { session_->request(request); }
  void later(std::function<void()> action);
  void run_pending();  // What later() holds, now.

  // Call it whenever congestion may have ended.
  void resume();
  bool paused() const { return paused_; }

 private:
  void reply(const Reply& reply) override;
  void deliver(const Delivery& delivery) override { hooks_.deliver(delivery); }
  void notify(const Event& event) override;
  bool congested() const override;
  void pause(bool paused) override;
  void dismiss(const Error& reason) override;

  Hooks hooks_;
  std::map<std::string, Then, std::less<>> asked_;  // By request id.
  std::uint64_t last_id_ = 0;
  std::vector<std::function<void()>> pending_;
  Timer timer_;
  bool paused_ = false;
  mutable bool core_waits_ = false;  // It has been told of congestion, and not yet of its end.
  std::unique_ptr<RequestSink> session_;
};

}  // namespace blaster::xmlblaster
