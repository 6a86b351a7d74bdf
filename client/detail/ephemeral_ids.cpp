#include "client/detail/ephemeral_ids.hpp"

namespace blaster::client::detail {

Answered EphemeralIds::watch(const Request& request, Answered answered) {
  if (request.registry.empty() || request.op == Op::query) return answered;
  return [this, request, answered = std::move(answered)](Reply& reply) {
    if (!reply.error) apply(request);
    answered(reply);
  };
}

void EphemeralIds::apply(const Request& request) {
  const auto domain = request.domain.value_or("");
  if (request.op == Op::remove) {
    std::erase_if(values_, [&](const auto& entry) {
      return std::get<0>(entry.first) == domain && std::get<1>(entry.first) == request.registry;
    });
  }
  for (const auto& id : request.ids) {
    const Key key{domain, request.registry, id, request.set};
    if (request.ephemeral) {
      values_[key] = request.value;
    } else if (request.set.empty()) {
      values_.erase(values_.lower_bound(key),
                    values_.lower_bound({domain, request.registry, id + '\0', ""}));
    } else {
      values_.erase(key);
    }
  }
  if (request.ephemeral) engine_.attach(shared_from_this());
}

void EphemeralIds::connected() {
  retry_.reset();
  // Ids without a value go many to a request.
  constexpr std::size_t kIdsPerRequest = 1000;
  std::map<Key, Names> batches;
  for (const auto& [key, value] : values_) {
    const auto& [domain, registry, id, set] = key;
    auto& ids = batches[{domain, registry, value ? id : "", set}];
    ids.push_back(id);
    if (value || ids.size() == kIdsPerRequest) restore(key, std::exchange(ids, {}), value);
  }
  for (auto& [key, ids] : batches) {
    if (!ids.empty()) restore(key, std::move(ids), {});
  }
}

void EphemeralIds::restore(const Key& key, Names ids, const std::optional<Scalar>& value) {
  Request request;
  request.op = Op::register_ids;
  std::tie(request.domain, request.registry, std::ignore, request.set) = key;
  request.ids = std::move(ids);
  request.value = value;
  request.ephemeral = true;
  engine_.call_once(std::move(request), [this](const Reply& reply) {
    if (!reply.error || !engine_.online() || retry_) return;
    if (!is_transient(reply.error->code) && reply.error->code != Code::full) {
      return engine_.notice("ephemeral ids are gone: " + reply.error->message);
    }
    retry_ = engine_.reactor().after(kClaimPause, [this] { connected(); });
  });
}

}  // namespace blaster::client::detail
