#pragma once

#include <string>

#include "broker/gateway/xmlblaster/core_client.hpp"
#include "broker/gateway/xmlblaster/qos_encoder.hpp"

namespace blaster::xmlblaster {

// Where the gateway reports what it could not deliver: xmlBlaster's dead messages, and the node's
// log. It may be called from inside the core's work.
class DeadLetters {
 public:
  DeadLetters(Loop& loop, Broker& broker, QosEncoder& qos_encoder);

  void dead_message(const MessagePtr& message, const std::string& receiver,
                    const std::string& reason);
  // Logs at most once a second, and then says how many warnings it left out.
  void warn(const std::string& text);

 private:
  void publish(const Message& message, const std::string& receiver, const std::string& reason);
  void end_quiet();

  Loop& loop_;
  Broker& broker_;
  QosEncoder& qos_encoder_;
  std::size_t unlogged_ = 0;
  Timer quiet_;
  CoreClient core_;
};

}  // namespace blaster::xmlblaster
