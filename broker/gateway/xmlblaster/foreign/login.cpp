#include "broker/gateway/xmlblaster/foreign_login.hpp"

#include "broker/gateway/xmlblaster/foreign/calls.hpp"
#include "broker/gateway/xmlblaster/foreign/local_link.hpp"
#include "broker/gateway/xmlblaster/foreign/writes.hpp"

namespace blaster::xmlblaster {

ForeignLogin::ForeignLogin(std::shared_ptr<ForeignState> state, CallbackChannel& channel, Lost lost)
    : state_{std::move(state)},
      lost_{std::move(lost)},
      losing_{state_->context.loop, [this] { Lost{lost_}(std::string{problem_}); }},
      caller_{std::make_unique<ForeignCaller>(
          state_->context, channel, state_->peer,
          ForeignCaller::Hooks{[this](bool resumed) { link(resumed); },
                               [this](const std::string& problem) { lose(problem); }})} {}

ForeignLogin::~ForeignLogin() {
  if (link_) state_->context.foreign_nodes.erase(peer().id);
  link_.reset();
  if (state_->caller == caller_.get()) state_->caller = nullptr;
}

const SocketPeer& ForeignLogin::peer() const { return state_->peer; }

void ForeignLogin::note_life() { caller_->note_life(); }

void ForeignLogin::take(const Frame& frame) {
  if (frame.type != Frame::Type::invocation) return caller_->take_answer(frame);
  if (interests_ != nullptr) return interests_->take_update(frame);
  // xmlBlaster may send what has waited ahead of its answer to the login.
  if (frame.method == "update") early_update_ = {std::string{frame.id}, std::string{frame.body}};
}

void ForeignLogin::link(bool resumed) {
  auto& context = state_->context;
  if (state_->caller != nullptr) return lose("this node is logged in there already");
  // What was published in between is lost with the session, so each subscription counts as new.
  if (!resumed) {
    for (const auto& ended : std::exchange(state_->subscriptions, {})) {
      state_->save_subscription(ended.first);
    }
  }
  was_up_ = true;
  state_->caller = caller_.get();
  context.foreign_nodes.insert(peer().id);
  const auto equip = [this](Link& link) {
    link.add<ForeignInterests>(*state_);
    link.add<ForeignCalls>(*state_);
    link.add<ForeignWrites>(*state_);
    interests_ = &link.service<ForeignInterests>();
  };
  link_ = std::make_unique<LocalLink>(context.loop, context.broker, peer().id, equip,
                                      [this](std::string_view reason) { lose(reason); });
  if (const auto early = std::exchange(early_update_, std::nullopt)) {
    take({Frame::Type::invocation, early->first, "update", "", early->second});
  }
}

void ForeignLogin::lose(std::string_view problem) {
  if (problem_.empty()) problem_ = problem;
  losing_.soon();
}

}  // namespace blaster::xmlblaster
