#pragma once

#include <functional>
#include <string>
#include <utility>

#include "broker/core/broker.hpp"
#include "broker/session/lasting/core_caller.hpp"

namespace blaster::xmlblaster {

// A connection to the core for work that is no session's.
class CoreClient final : public CoreCaller {
 public:
  // The core calls these from inside its own work: they may use later() and resume(), no more.
  struct Hooks {
    std::function<void(const Delivery&)> deliver;
    std::function<void(const Event&)> notify;
    std::function<bool()> congested;
    std::function<void(const Error&)> refused;  // A request that was told, not asked.
  };

  // The user "" is the gateway itself, which the core lets do anything.
  CoreClient(Loop& loop, Broker& broker, const std::string& user, Hooks hooks = {})
      : CoreCaller{loop}, hooks_{std::move(hooks)} {
    set_connection(broker.open_connection(*this, {.user = user}));
  }
  ~CoreClient() override { set_connection(nullptr); }

 private:
  void reply(const Reply& reply) override {
    if (is_asked(reply.id)) return take_answer(reply);
    if (reply.error && hooks_.refused) hooks_.refused(*reply.error);
  }
  void deliver(const Delivery& delivery) override { hooks_.deliver(delivery); }
  void notify(const Event& event) override {
    if (hooks_.notify) hooks_.notify(event);
  }
  bool busy() const override { return hooks_.congested && hooks_.congested(); }
  void pause(bool paused) override { note_paused(paused); }
  void dismiss(const Error& /*reason*/) override {}  // It ends with its user's sessions.

  Hooks hooks_;
};

}  // namespace blaster::xmlblaster
