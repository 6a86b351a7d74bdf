#include "broker/session/lasting/sessions.hpp"

namespace blaster {
namespace {

Sessions::Key key_of(const Session& session) {
  return {session.protocol(), session.name(), session.user()};
}

}  // namespace

Sessions::Sessions(RoutingContext& node, Journal& journal, Connect connect)
    : node_{node}, journal_{journal}, connect_{std::move(connect)} {
  SessionRecords::revive(*this);
  std::vector<std::string_view> holds;
  for (const auto& [key, session] : by_name_) {
    session->feeds_.list_holds(holds);
    session->later([&revived = *session] {
      revived.check_absence();
      if (!revived.ended()) revived.feeds_.review();
    });
  }
  holds_.recover(holds);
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
    if (take_over(*earlier, login, fresh || !own)) return Opened{earlier, true};
  }
  const bool bounded = login.allowance && !node_.policy.is_visitor(login);
  const auto quota = bounded ? login.allowance->most(&Quota::connections) : 0;
  if (auto fault = check_capacity(login.user, quota, 1)) return *fault;
  auto& session =
      add(last_number_ + 1, {std::string{protocol}, std::string{name}, login.user}, login.claims);
  session.connect(std::move(login));
  return Opened{&session};
}

Session& Sessions::join(std::string_view protocol, std::string_view name, const Login& login) {
  auto* earlier = find(protocol, name, login.user);
  if (earlier != nullptr && take_over(*earlier, login, false)) return *earlier;
  return add(last_number_ + 1, {std::string{protocol}, std::string{name}, login.user},
             login.claims);
}

// False if it has ended instead.
bool Sessions::take_over(Session& earlier, const Login& login, bool fresh) {
  const Error reason{Code::conflict, "another connection has taken over the session"};
  earlier.drop_client(reason);
  earlier.set_connected(false);
  if (fresh) earlier.end(reason);
  if (earlier.ended()) return false;
  earlier.clear_will();
  earlier.renew(login);
  return true;
}

// As many again may wait for their clients as may be connected.
Fault Sessions::check_capacity(const std::string& user, std::size_t connection_quota,
                               std::size_t more) const {
  if (by_name_.size() + more > 2 * node_.config.limits.connections) {
    return Error{Code::full, node_.self() + " has " + std::to_string(by_name_.size()) +
                                 " sessions; end some, or raise limits/connections"};
  }
  const auto most = node_.policy.requires_login() ? 2 * connection_quota : 0;
  if (most == 0 || find_or_default(by_user_, user) + more <= most) return std::nullopt;
  return Error{Code::full, "this user has " + std::to_string(most) +
                               " sessions, twice its limit on connections; resume or end some"};
}

Session& Sessions::add(std::uint64_t number, SessionHead head, ClaimsPtr claims) {
  last_number_ = number;
  ++by_user_[head.user];
  auto session = std::make_unique<Session>(*this, number, std::move(head), std::move(claims));
  const auto key = key_of(*session);
  return *(by_name_[key] = std::move(session));
}

Session* Sessions::find(std::string_view protocol, std::string_view name) const {
  const auto found = by_name_.lower_bound({protocol, name, {}});
  auto* session = found != by_name_.end() ? found->second.get() : nullptr;
  return session != nullptr && session->protocol() == protocol && session->name() == name ? session
                                                                                          : nullptr;
}

Session* Sessions::find(std::string_view protocol, std::string_view name,
                        std::string_view user) const {
  const auto found = by_name_.find({protocol, name, user});
  return found != by_name_.end() ? found->second.get() : nullptr;
}

void Sessions::visit_from(const Key& first, absl::FunctionRef<bool(Session&)> visit) const {
  for (auto at = by_name_.lower_bound(first); at != by_name_.end(); ++at) {
    if (!visit(*at->second)) return;
  }
}

void Sessions::policy_changed() {
  for (const auto& [key, session] : by_name_) {
    if (node_.policy.knows(session->login())) continue;
    session->end_later({Code::unauthenticated, "this login is no longer in the users' file"});
  }
}

void Sessions::retire(Session& session) {
  if (--by_user_[session.user()] == 0) by_user_.erase(session.user());
  retired_.push_back(std::move(by_name_.extract(key_of(session)).mapped()));
  turn_timer_.soon();
}

void Sessions::will_answered(Session& session) {
  if (auto waiting = awaiting_wills_.extract(session.number_)) {
    retired_.push_back(std::move(waiting.mapped()));
    turn_timer_.soon();
  }
}

void Sessions::sync(std::function<void()> done) {
  journal_.after_commit(lifetime_.guard([this, done = std::move(done)] {
    synced_.push_back(done);
    turn_timer_.soon();
  }));
}

void Sessions::finish_turn() {
  for (auto& session : std::exchange(retired_, {})) {
    session->run_later_now();
    session->feeds_.dismantle() ? discard(std::move(session))
                                : dismantled_.push_back(std::move(session));
  }
  if (!dismantled_.empty()) dismantle_timer_.in_turn();
  for (const auto& done : std::exchange(synced_, {})) done();
}

void Sessions::dismantle() {
  for (; !dismantled_.empty(); dismantled_.pop_front()) {
    if (!dismantled_.front()->feeds_.dismantle()) return dismantle_timer_.in_turn();
    discard(std::move(dismantled_.front()));
  }
}

void Sessions::discard(std::unique_ptr<Session> session) {
  const auto number = session->number_;
  if (session->open_wills_ > 0) awaiting_wills_[number] = std::move(session);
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
