#include "broker/gateway/mqtt/context.hpp"

#include "broker/gateway/mqtt/subscriptions.hpp"
#include "broker/routing/router.hpp"
#include "broker/session/lasting/sessions.hpp"

namespace blaster::mqtt {

MqttContext::MqttContext(Loop& node_loop, Broker& node_broker)
    : loop{node_loop}, broker{node_broker}, update_{loop, [this] { update_sessions(); }} {
  reload();
}

void MqttContext::reload() {
  translator.names = TopicNames{broker.router().domains()};
  next_session_.clear();
  update_.soon();
}

void MqttContext::update_sessions() {
  broker.sessions().visit(kProtocolName, std::exchange(next_session_, {}),
                          [this](Session& session) {
                            if (session.protocol() != kProtocolName) return false;
                            if (loop.has_time()) {
                              follow_topology(*this, session);
                              return true;
                            }
                            next_session_ = session.name();
                            update_.in_turn();
                            return false;
                          });
}

}  // namespace blaster::mqtt
