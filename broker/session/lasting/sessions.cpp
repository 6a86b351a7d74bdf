#include "broker/session/lasting/sessions.hpp"

namespace blaster {

Sessions::Sessions(NodeContext& node, Journal& journal, Connect connect)
    : node_{node}, journal_{journal}, connect_{std::move(connect)} {
  SessionRecords::revive(*this);
  std::vector<std::string_view> memberships;
  for (const auto& [key, session] : by_name_) {
    for (const auto& [number, feed] : session->feeds().all()) {
      if (feed.grouped) memberships.push_back(feed.request);
    }
    session->later([&revived = *session] {
      revived.check_absence();
      if (!revived.ended()) revived.feeds_.restart_all();
    });
  }
  holds_.recover(memberships);
}

Sessions::~Sessions() = default;

Result<Sessions::Opened> Sessions::open(std::string_view protocol, std::string_view name,
                                        Login login, bool fresh) {
  if (node_.draining) {
    return Error{Code::unavailable, node_.self() + " is stopping; use another node, or try again"};
  }
  if (auto* earlier = find(protocol, name)) {
    const bool own = earlier->user() == login.user;
    if (!own && node_.policy.requires_login()) {
      return Error{Code::forbidden, "another user has a session of that name; choose another name"};
    }
    const Error reason{Code::conflict, "another connection has taken over the session"};
    earlier->drop_client(reason);
    earlier->set_connected(false);
    if (fresh || !own) earlier->end(reason);
    if (!earlier->ended()) {
      earlier->clear_will();
      earlier->renew(login);
      return Opened{earlier, true};
    }
  }
  if (auto fault = check_capacity(login)) return *fault;
  SessionHead head{std::string{protocol}, std::string{name}, login.user};
  return Opened{&add(last_number_ + 1, std::move(head), std::move(login))};
}

// As many again may wait for their clients as may be connected.
Fault Sessions::check_capacity(const Login& login) const {
  if (by_name_.size() >= 2 * node_.config.limits.connections) {
    return Error{Code::full, node_.self() + " has " + std::to_string(by_name_.size()) +
                                 " sessions; end some, or raise limits/connections"};
  }
  const bool bounded =
      login.allowance && node_.policy.requires_login() && !node_.policy.is_visitor(login);
  const auto most = bounded ? 2 * login.allowance->most(&Quota::connections) : 0;
  if (most == 0 || find_or_default(by_user_, login.user) < most) return std::nullopt;
  return Error{Code::full, "this user has " + std::to_string(most) +
                               " sessions, twice its limit on connections; resume or end some"};
}

Session& Sessions::add(std::uint64_t number, SessionHead head, Login login) {
  last_number_ = number;
  ++by_user_[login.user];
  auto session = std::make_unique<Session>(*this, number, std::move(head), std::move(login));
  const Key key{session->protocol(), session->name()};
  return *(by_name_[key] = std::move(session));
}

Session* Sessions::find(std::string_view protocol, std::string_view name) const {
  const auto found = by_name_.find({protocol, name});
  return found != by_name_.end() ? found->second.get() : nullptr;
}

void Sessions::visit(std::string_view protocol, std::string_view name,
                     absl::FunctionRef<bool(Session&)> visit) const {
  for (auto at = by_name_.lower_bound({protocol, name}); at != by_name_.end(); ++at) {
    if (!visit(*at->second)) return;
  }
}

void Sessions::retire(Session& session) {
  if (--by_user_[session.user()] == 0) by_user_.erase(session.user());
  retired_.push_back(std::move(by_name_.extract({session.protocol(), session.name()}).mapped()));
  turn_timer_.soon();
}

void Sessions::sync(std::function<void()> done) {
  journal_.after_commit(lifetime_.guard([this, done = std::move(done)] {
    synced_.push_back(done);
    turn_timer_.soon();
  }));
}

void Sessions::finish_turn() {
  for (const auto& session : std::exchange(retired_, {})) session->run_later_now();
  for (const auto& done : std::exchange(synced_, {})) done();
}

void Sessions::checkpoint_within(Session& session, Millis delay) {
  auto& due = session.records_->due;
  const auto wanted = node_.loop.now() + delay;
  if (due && *due <= wanted) return;
  if (due) due_.erase({*due, &session});
  due = wanted;
  due_.emplace(wanted, &session);
  checkpoint_timer_.by(wanted);
}

// With many busy sessions, checkpoints grow rarer rather than crowd out the rest of the work.
void Sessions::take_checkpoints() {
  constexpr std::size_t kCheckpointSteps = 100;
  while (!due_.empty()) {
    const auto [due, session] = *due_.begin();
    if (due > node_.loop.now()) return checkpoint_timer_.at(due);
    if (journal_.behind()) return checkpoint_timer_.after(Millis{10});
    if (!node_.loop.has_time()) return checkpoint_timer_.in_turn();
    session->checkpoint();
    node_.loop.spend(kCheckpointSteps);
  }
}

bool Sessions::save_all() {
  bool saved = true;
  for (const auto& [due, session] : std::exchange(due_, {})) saved &= !session->checkpoint();
  return saved;
}

}  // namespace blaster
