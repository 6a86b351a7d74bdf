#include "broker/session/work/queue_proxy.hpp"

#include "broker/session/work/queue_session.hpp"

namespace blaster {

struct QueueProxy::Parts : work::QueueProxyParts {
  using QueueProxyParts::QueueProxyParts;
};

QueueProxy::QueueProxy(Loop& loop, Dispatcher& dispatcher, const Config& config,
                       const Policy& policy, std::uint64_t incarnation)
    : parts_{std::make_unique<Parts>(
          work::QueueProxyContext{loop, dispatcher, config, policy, incarnation})} {}

QueueProxy::~QueueProxy() = default;

std::unique_ptr<QueueSession> QueueProxy::open(ClientSink& client, Caller caller) {
  return std::make_unique<work::ProxiedQueueSession>(*parts_, client, std::move(caller));
}

}  // namespace blaster
