#include "broker/gateway/mqtt/context.hpp"

#include "broker/gateway/mqtt/subscriptions.hpp"
#include "broker/routing/router.hpp"
#include "broker/session/lasting/sessions.hpp"

namespace blaster::mqtt {

MqttContext::MqttContext(Loop& node_loop, Broker& node_broker)
    : loop{node_loop}, broker{node_broker}, follow_topology_{loop, [this] {
                                                               broker.sessions().visit(
                                                                   kProtocolName, {},
                                                                   [this](Session& session) {
                                                                     if (session.protocol() !=
                                                                         kProtocolName)
                                                                       return false;
                                                                     follow_topology(*this,
                                                                                     session);
                                                                     return true;
                                                                   });
                                                             }} {
  reload();
}

void MqttContext::reload() {
  translator.names = TopicNames{broker.router().domains()};
  follow_topology_.soon();
}

}  // namespace blaster::mqtt
