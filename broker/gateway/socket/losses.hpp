#pragma once

#include <string>

#include "broker/gateway/socket/core_client.hpp"
#include "broker/gateway/socket/renderer.hpp"

namespace blaster::xmlblaster {

// Where the gateway reports what it could not deliver: xmlBlaster's dead messages, and the node's
// log. It may be called from inside the core's work.
class Losses {
 public:
  Losses(Loop& loop, Broker& broker, Renderer& renderer);

  void dead_message(const MessagePtr& message, const std::string& receiver,
                    const std::string& reason);
  // Logs the first of a burst at once, and then how many followed.
  void warn(const std::string& text);

 private:
  void publish(const Message& message, const std::string& receiver, const std::string& reason);
  void end_burst();

  Loop& loop_;
  Broker& broker_;
  Renderer& renderer_;
  std::size_t unlogged_ = 0;
  Timer burst_;
  CoreClient core_;
};

}  // namespace blaster::xmlblaster
