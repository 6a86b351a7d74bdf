#include "broker/gateway/xmlblaster/session_table.hpp"

namespace blaster::xmlblaster {

SessionTable::SessionTable(SocketContext& context, std::function<void(const std::string&)> changed)
    : context_{context},
      changed_{std::move(changed)},
      former_{context, [this](Session& core) { revive(core); },
              [this] {
                ready_ = true;
                context_.unblock();
              }} {
  std::vector<Session*> revived;
  context.broker.sessions().visit(kSocketProtocol, "", [&](Session& core) {
    if (core.protocol() == kSocketProtocol) revived.push_back(&core);
    return core.protocol() == kSocketProtocol;
  });
  for (auto* core : revived) revive(*core);
}

void SessionTable::revive(Session& core) try {
  auto record = binary::decode<SessionRecord>(core.data());
  record.name.node = context_.node;
  last_number_ = std::min(last_number_, record.name.number);
  changed_logins_.insert(record.name.login);
  reporting_.soon();
  system_topics_.logins_changed();
  add(core, std::move(record)).revive();
} catch (const binary::Malformed& damage) {
  context_.loop.log(Severity::error,
                    fmt::format("the stored SOCKET session {} is damaged, and is dropped: {}; its "
                                "client should subscribe again",
                                cite(core.name()), damage.what()));
  core.end({Code::unavailable, "it is damaged"});
}

UserSession* SessionTable::with_secret(std::string_view secret) const {
  auto* session = find_or_default(by_secret_, secret);
  return session != nullptr && has_current_secret(*session) ? session : nullptr;
}

// A secret ends with a mark of its user's password hash, so it dies with that password, even
// across a restart. Secrets are looked up whole, so a client cannot put another mark on one.
std::string SessionTable::seal(std::string_view nonce, const std::string& login) const {
  const auto hash = users_ ? users_->hash_of(login) : std::string_view{};
  return fmt::format("{}-{:016x}", nonce, stable_hash(hash, stable_hash(nonce)));
}

bool SessionTable::has_current_secret(const UserSession& session) const {
  const std::string_view secret = session.secret();
  return secret == seal(secret.substr(0, secret.rfind('-')), session.name().login);
}

std::vector<UserSession*> SessionTable::of_login(const std::string& login, std::size_t most) const {
  std::vector<UserSession*> sessions;
  for (auto entry = by_name_.lower_bound({login, std::numeric_limits<std::int64_t>::min()});
       sessions.size() < most && entry != by_name_.end() && entry->first.first == login; ++entry) {
    if (entry->second->claimed()) sessions.push_back(entry->second.get());
  }
  return sessions;
}

Names SessionTable::logins() const {
  Names logins;
  for (const auto& [key, session] : by_name_) {
    const bool listed = !logins.empty() && logins.back() == key.first;
    if (session->claimed() && !listed) logins.push_back(key.first);
  }
  return logins;
}

std::vector<UserSession*> SessionTable::subscribers_of(std::string_view oid) const {
  std::vector<UserSession*> sessions;
  for (const auto& [key, session] : by_name_) {
    if (session->subscriptions().count_for(oid) > 0) sessions.push_back(session.get());
  }
  return sessions;
}

UserSession* SessionTable::resumed_by(const ConnectQos& qos) const {
  if (qos.name.number <= 0) {
    auto* session = find_or_default(by_secret_, qos.secret);
    return session != nullptr && session->name().login == qos.name.login ? session : nullptr;
  }
  auto* session = named(qos.name.login, qos.name.number);
  if (session != nullptr && session->options().same_client_only &&
      session->secret() != qos.secret) {
    throw XmlBlasterError{
        codes::kIdenticalClient,
        "{} was opened with reconnectSameClientOnly; give its sessionId, or choose another number",
        cite(session->name().text())};
  }
  return session;
}

void SessionTable::check_capacity(const ConnectQos& qos) const {
  const auto most = static_cast<std::size_t>(qos.options.max_sessions);
  if (of_login(qos.name.login, most).size() == most) {
    throw XmlBlasterError{codes::kMaxSessions,
                          "{} has {} sessions already; disconnect one, raise maxSessions, or "
                          "connect with clearSessions='true'",
                          cite(qos.name.login), most};
  }
  if (by_secret_.size() >= context_.limits().connections) {
    throw XmlBlasterError{codes::kExhausted,
                          "this node has as many sessions as limits/connections allows"};
  }
}

SessionTable::Opened SessionTable::open(const ConnectQos& qos, const Login& checked) {
  const auto& login = qos.name.login;
  auto* session = resumed_by(qos);
  if (qos.clear_sessions) end_others(login, session);
  const bool resumed = session != nullptr && session->claimed();
  if (!resumed) check_capacity(qos);
  if (session == nullptr) {
    session = &create(checked, qos.name.number > 0 ? qos.name.number : --last_number_);
  }
  if (!resumed) system_topics_.session_began(session->name());
  if (of_login(login, 1).empty()) system_topics_.logins_changed();
  auto& loop = context_.loop;
  auto secret = session->secret();
  if (!has_current_secret(*session)) {
    by_secret_.erase(secret);
    secret = seal(fmt::format("sessionId:{:016x}{:016x}", loop.random(), loop.random()), login);
  }
  session->renew(secret, qos.options);
  session->core().renew(checked);
  by_secret_[secret] = session;
  if (qos.persistent) session->make_persistent();
  changed_(login);
  return {*session, resumed};
}

UserSession& SessionTable::reserve(const std::string& login, std::int64_t number) {
  constexpr std::size_t kMaxReservedSessions = 10'000;
  if (by_name_.size() - by_secret_.size() >= kMaxReservedSessions) {
    throw XmlBlasterError{codes::kExhausted, "messages wait for {} absent sessions already",
                          kMaxReservedSessions};
  }
  return create({.user = login}, number);
}

void SessionTable::end_others(const std::string& login, const UserSession* kept) {
  for (auto* session : of_login(login)) {
    if (session != kept) session->end(true, "another session of its login cleared it");
  }
}

UserSession& SessionTable::create(const Login& login, std::int64_t number) {
  const auto opened = context_.broker.sessions().open(
      kSocketProtocol, SessionName{"", login.user, number}.text(), login, true);
  if (!opened) throw XmlBlasterError{opened.error()};
  return add(*opened->session, {.name = {context_.node, login.user, number}});
}

UserSession& SessionTable::add(Session& core, SessionRecord record) {
  auto& session = by_name_[{record.name.login, record.name.number}];
  session = std::make_unique<UserSession>(context_, core, std::move(record),
                                          [this](UserSession& ended) { retire(ended); });
  if (session->claimed()) by_secret_[session->secret()] = session.get();
  return *session;
}

void SessionTable::retire(UserSession& session) {
  const auto& name = session.name();
  by_secret_.erase(session.secret());
  session.core().keep_alive(std::move(by_name_.extract({name.login, name.number}).mapped()));
  if (session.claimed()) system_topics_.session_ended(name);
  if (session.claimed() && of_login(name.login, 1).empty()) system_topics_.logins_changed();
  changed_logins_.insert(name.login);
  reporting_.soon();
}

void SessionTable::report_changes() {
  for (const auto& login : std::exchange(changed_logins_, {})) changed_(login);
  context_.unblock();
}

}  // namespace blaster::xmlblaster
