#include "broker/gateway/xmlblaster/dispatch_status.hpp"

#include "broker/gateway/xmlblaster/query.hpp"

namespace blaster::xmlblaster {

void DispatchStatus::reload() {
  core_.reset();
  status_time_ = 0;
  announce();
  if (rules().oids.empty()) return;
  core_ = std::make_unique<CoreClient>(
      loop_, broker_, "",
      CoreClient::Hooks{.deliver = [this](const Delivery& delivery) { take(delivery); }});
  for (const auto& oid : rules().oids) {
    Query query{.text = oid};
    if (is_node_topic(oid)) query.domain = node_domain(broker_.config().node_id);
    auto request = query.request(Op::subscribe);
    request.sub = oid;
    core_->tell(request);
  }
}

void DispatchStatus::take(const Delivery& delivery) {
  const auto latest = delivery.messages[delivery.messages.count - 1];
  if (delivery.initial && latest.time < status_time_) return;
  status_time_ = latest.time;
  ByteBuffer scratch;
  const auto content = latest.data(scratch);
  const auto& statuses = rules().statuses;
  const auto known = std::ranges::find(statuses, content, &DispatchRules::Status::content);
  const auto status = known != statuses.end() ? std::optional{known->content} : std::nullopt;
  if (std::exchange(status_, status) != status) announce();
}

void DispatchStatus::announce() {
  for (auto* timer : watchers_) timer->soon();
}

DispatchAction DispatchStatus::judge(const Message& update, bool connected) const {
  if (connected && update.topic.starts_with('_')) return {};
  const auto priority = static_cast<std::size_t>(std::clamp(update.priority, 0, 9));
  if (!connected) return rules().polling ? rules().polling->at(priority) : DispatchAction{};
  for (const auto& status : rules().statuses) {
    if (status.content == status_) return status.actions.at(priority);
  }
  return rules().otherwise.at(priority);
}

}  // namespace blaster::xmlblaster
