#include "broker/gateway/xmlblaster/core_client.hpp"

#include <utility>

#include "broker/core/broker.hpp"

namespace blaster::xmlblaster {

CoreClient::CoreClient(Loop& loop, Broker& broker, const std::string& user, Hooks hooks)
    : hooks_{std::move(hooks)},
      timer_{loop, [this] { run_pending(); }},
      session_{broker.open_session(*this, {.user = user})} {}

CoreClient::~CoreClient() { session_.reset(); }

void CoreClient::ask(Request& request, Then then) {
  request.id = std::to_string(++last_id_);
  asked_.emplace(request.id, std::move(then));
  tell(request);
}

void CoreClient::later(std::function<void()> action) {
  pending_.push_back(std::move(action));
  timer_.soon();
}

void CoreClient::run_pending() {
  for (auto& action : std::exchange(pending_, {})) action();
}

void CoreClient::resume() {
  if (!core_waits_ || hooks_.congested()) return;
  core_waits_ = false;
  later([this] { session_->drained(); });
}

void CoreClient::reply(const Reply& reply) {
  if (auto asked = asked_.extract(reply.id)) {
    later([then = std::move(asked.mapped()), reply = Reply{reply}]() mutable { then(reply); });
  } else if (reply.error && hooks_.refused) {
    hooks_.refused(*reply.error);
  }
}

void CoreClient::notify(const Event& event) {
  if (hooks_.notify) hooks_.notify(event);
}

bool CoreClient::congested() const {
  if (!hooks_.congested || !hooks_.congested()) return false;
  core_waits_ = true;
  return true;
}

void CoreClient::pause(bool paused) {
  paused_ = paused;
  if (!paused && hooks_.unpaused) later(hooks_.unpaused);
}

void CoreClient::dismiss(const Error& reason) {
  if (hooks_.dismissed) later([this, reason] { hooks_.dismissed(reason); });
}

}  // namespace blaster::xmlblaster
