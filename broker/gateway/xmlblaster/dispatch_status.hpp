#pragma once

#include <memory>
#include <set>

#include "broker/gateway/xmlblaster/core_client.hpp"

namespace blaster::xmlblaster {

// The node's side of the Priority dispatch plugin: it follows the status topics, whether or not any
// session uses the plugin, and says what is to become of an update.
class DispatchStatus {
 public:
  DispatchStatus(Loop& loop, Broker& broker) : loop_{loop}, broker_{broker} {}

  void reload();  // At the start too.
  DispatchAction judge(const Message& update, bool connected) const;

  // Each of these is set off when the status or the rules change.
  void watch(Timer& timer) { watchers_.insert(&timer); }
  void unwatch(Timer& timer) { watchers_.erase(&timer); }

 private:
  const DispatchRules& rules() const { return broker_.config().socket_settings.dispatch_rules; }
  void take(const Delivery& delivery);
  void announce();

  Loop& loop_;
  Broker& broker_;
  std::optional<std::string> status_;  // Empty unless a rule has it.
  std::int64_t status_time_ = 0;
  std::set<Timer*> watchers_;
  std::unique_ptr<CoreClient> core_;
};

}  // namespace blaster::xmlblaster
