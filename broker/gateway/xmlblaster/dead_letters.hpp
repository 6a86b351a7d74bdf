#pragma once

#include <fmt/core.h>

#include <string>

#include "broker/gateway/xmlblaster/core_client.hpp"
#include "broker/gateway/xmlblaster/qos_encoder.hpp"
#include "broker/gateway/xmlblaster/query.hpp"
#include "broker/net/turn_share.hpp"

namespace blaster::xmlblaster {

// Where the gateway reports what it could not deliver: xmlBlaster's dead messages, and the node's
// log. It may be called from inside the core's work.
class DeadLetters {
 public:
  DeadLetters(Loop& loop, Broker& broker, QosEncoder& qos_encoder)
      : loop_{loop},
        broker_{broker},
        qos_encoder_{qos_encoder},
        core_{loop, broker, "", {.refused = [this](const Error& error) {
                warn("a dead message could not be published: " + error.message);
              }}} {}

  void dead_message(const Slice& message, const std::string& receiver, const std::string& reason) {
    warn(fmt::format("a message on {} did not reach {}: {}", cite(message.front().topic),
                     cite(receiver), reason));
    if (message.front().topic == kDeadMessageTopic) return;  // It would go round for ever.
    core_.later([this, message, receiver, reason] {
      const auto work = [this, message, receiver, reason] {
        time_.spend([&] { publish(message.front(), receiver, reason); });
      };
      time_.used_up() ? time_.wait(work) : work();
    });
  }

  // Logs at most once a second, and then says how many warnings it left out.
  void warn(const std::string& text) {
    if (quiet_.armed()) {
      ++unlogged_;
      return;
    }
    loop_.log(Severity::warning, "SOCKET: " + text);
    quiet_.after(std::chrono::seconds{1});
  }

 private:
  void publish(const Message& message, const std::string& receiver, const std::string& reason) {
    const auto& config = broker_.config();
    const auto& extension = qos_encoder_.extension(message);
    Request request{.op = Op::publish,
                    .domain = node_domain(config.node_id),
                    .topic = std::string{kDeadMessageTopic},
                    .data = "",
                    .retain = false};
    const auto& domain = message.envelope->domain;
    const bool named = domain.empty() || !broker_.policy().requires_login();
    request.headers = {{"__oid", std::string{named ? message.topic : ""}},
                       {"__sender", extension.sender},
                       {"__receiver", receiver},
                       {"__deadMessageReason", reason}};
    // Whoever reads dead messages need not have the right to read this one.
    if (!broker_.policy().requires_login()) {
      request.data = message.data();
      const auto& key = qos_encoder_.key(message);
      const auto& qos = qos_encoder_.qos(message);
      if (key.size() + qos.size() <= config.limits.header_bytes / 2) {
        request.headers.push_back({"__key", key});
        request.headers.push_back({"__qos", qos});
      }
    }
    core_.tell(request);
  }

  void end_quiet() {
    if (unlogged_ > 0) warn(fmt::format("{} more such warnings", std::exchange(unlogged_, 0)));
  }

  Loop& loop_;
  Broker& broker_;
  QosEncoder& qos_encoder_;
  std::size_t unlogged_ = 0;
  Timer quiet_{loop_, [this] { end_quiet(); }};
  TurnShare time_{loop_};  // Each is a copy, and a thousand sessions may end at once.
  CoreClient core_;
};

}  // namespace blaster::xmlblaster
