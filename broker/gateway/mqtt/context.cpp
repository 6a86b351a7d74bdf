#include "broker/gateway/mqtt/context.hpp"

#include "broker/gateway/mqtt/subscriptions.hpp"
#include "broker/routing/router.hpp"
#include "broker/session/lasting/sessions.hpp"

namespace blaster::mqtt {
namespace {

constexpr std::size_t kSessionSteps = 20;

}  // namespace

MqttContext::MqttContext(Loop& node_loop, Broker& node_broker)
    : loop{node_loop}, broker{node_broker}, update_{loop, [this] { update_sessions(); }} {
  translator.ages = &broker.message_ages();
  reload();
}

void MqttContext::reload() {
  translator.names = TopicNames{broker.router().domains()};
  next_session_.clear();
  next_filter_.clear();
  update_.soon();
}

void MqttContext::update_sessions() {
  broker.sessions().visit(kProtocolName, std::string{next_session_},
                          [this](Session& session) { return update(session); });
}

// False if the walk ends here, for this turn or for good.
bool MqttContext::update(Session& session) {
  if (session.protocol() != kProtocolName) return false;
  if (std::exchange(next_session_, session.name()) != session.name()) next_filter_.clear();
  const bool done = loop.has_time() && follow_topology(*this, session, next_filter_);
  done ? loop.spend(kSessionSteps) : update_.in_turn();
  return done;
}

}  // namespace blaster::mqtt
