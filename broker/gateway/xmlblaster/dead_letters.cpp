#include "broker/gateway/xmlblaster/dead_letters.hpp"

#include <fmt/core.h>

#include "broker/core/broker.hpp"
#include "broker/gateway/xmlblaster/query.hpp"

namespace blaster::xmlblaster {

DeadLetters::DeadLetters(Loop& loop, Broker& broker, QosEncoder& qos_encoder)
    : loop_{loop},
      broker_{broker},
      qos_encoder_{qos_encoder},
      quiet_{loop, [this] { end_quiet(); }},
      core_{loop, broker, "", {.refused = [this](const Error& error) {
              warn("a dead message could not be published: " + error.message);
            }}} {}

void DeadLetters::dead_message(const MessagePtr& message, const std::string& receiver,
                               const std::string& reason) {
  warn(fmt::format("a message on {} did not reach {}: {}", cite(message->topic), cite(receiver),
                   reason));
  if (message->topic == kDeadMessageTopic) return;  // It would go round for ever.
  core_.later([this, message, receiver, reason] { publish(*message, receiver, reason); });
}

void DeadLetters::publish(const Message& message, const std::string& receiver,
                          const std::string& reason) {
  const auto& config = broker_.config();
  const auto& extension = qos_encoder_.extension(message);
  Request request;
  request.op = Op::publish;
  request.domain = node_domain(config.node_id);
  request.topic = kDeadMessageTopic;
  request.retain = false;
  request.data.emplace();
  const auto& domain = message.envelope->domain;
  const bool named = domain.empty() || !broker_.policy().requires_login();
  request.headers = {{"__oid", named ? message.topic : ""},
                     {"__sender", extension.sender},
                     {"__receiver", receiver},
                     {"__deadMessageReason", reason}};
  // Whoever reads dead messages need not have the right to read this one.
  if (!broker_.policy().requires_login()) {
    request.data = message.data;
    const auto& key = qos_encoder_.key(message);
    const auto& qos = qos_encoder_.qos(message);
    if (key.size() + qos.size() <= config.limits.header_bytes / 2) {
      request.headers.push_back({"__key", key});
      request.headers.push_back({"__qos", qos});
    }
  }
  core_.tell(request);
}

void DeadLetters::warn(const std::string& text) {
  if (quiet_.armed()) {
    ++unlogged_;
    return;
  }
  loop_.log(Severity::warning, "SOCKET: " + text);
  quiet_.after(std::chrono::seconds{1});
}

void DeadLetters::end_quiet() {
  if (unlogged_ > 0) warn(fmt::format("{} more such warnings", std::exchange(unlogged_, 0)));
}

}  // namespace blaster::xmlblaster
