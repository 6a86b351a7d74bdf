#include "broker/gateway/xmlblaster/session_table.hpp"

namespace blaster::xmlblaster {

SessionTable::SessionTable(SocketContext& context, std::function<void(const std::string&)> changed)
    : context_{context}, changed_{std::move(changed)} {
  context.store.load([this](const auto& records) { revive(records); });
}

void SessionTable::revive(const std::vector<StoredRecord>& records) {
  UserSession* session = nullptr;
  for (const auto& record : records) {
    const auto name = record.name;
    if (name.session != last_key_) session = revive_session(record);
    last_key_ = name.session;
    if (session == nullptr) {
      context_.store.remove(name);
      continue;
    }
    try {
      session->revive(record);
    } catch (const XmlBlasterError& refusal) {
      context_.dead_letters.warn(fmt::format("a subscription of {} can no longer be served: {}",
                                             cite(session->name().text()), refusal.what()));
      session->checkpointer().remove(name.kind, name.number);
    }
  }
  for (const auto& [key, revived] : by_name_) changed_(key.first);
  ready_ = true;
  context_.unblock();
}

// Null if the record is what a crash left of an ended session, or if its user has been removed.
UserSession* SessionTable::revive_session(const StoredRecord& record) {
  if (record.name.kind != RecordName::Kind::session) return nullptr;
  auto stored = binary::decode<SessionRecord>(record.head);
  const auto& login = stored.name.login;
  if (!context_.broker.policy().knows(login)) return nullptr;
  if (auto* older = named(login, stored.name.number)) older->end(false, "a newer one has its name");
  stored.name.node = context_.node;
  last_number_ = std::min(last_number_, stored.name.number);
  return &add(record.name.session, std::move(stored));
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

std::vector<UserSession*> SessionTable::of_login(const std::string& login) const {
  std::vector<UserSession*> sessions;
  for (auto entry = by_name_.lower_bound({login, std::numeric_limits<std::int64_t>::min()});
       entry != by_name_.end() && entry->first.first == login; ++entry) {
    if (entry->second->claimed()) sessions.push_back(entry->second.get());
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
  const auto most = qos.options.max_sessions;
  if (most > 0 && std::ssize(of_login(qos.name.login)) >= most) {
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

SessionTable::Opened SessionTable::open(const ConnectQos& qos) {
  const auto& login = qos.name.login;
  auto* session = resumed_by(qos);
  if (qos.clear_sessions) end_others(login, session);
  const bool resumed = session != nullptr && session->claimed();
  if (!resumed) check_capacity(qos);
  if (session == nullptr) {
    const auto number = qos.name.number > 0 ? qos.name.number : --last_number_;
    session = &add(++last_key_, {.name = {context_.node, login, number}});
  }
  auto& loop = context_.loop;
  auto secret = session->secret();
  if (!has_current_secret(*session)) {
    by_secret_.erase(secret);
    secret = seal(fmt::format("sessionId:{:016x}{:016x}", loop.random(), loop.random()), login);
  }
  session->renew(secret, qos.options);
  by_secret_[secret] = session;
  if (qos.persistent) session->checkpointer().open();
  changed_(login);
  return {*session, resumed};
}

UserSession& SessionTable::reserve(const std::string& login, std::int64_t number) {
  constexpr std::size_t kMaxReservedSessions = 10'000;
  if (by_name_.size() - by_secret_.size() >= kMaxReservedSessions) {
    throw XmlBlasterError{codes::kExhausted, "messages wait for {} absent sessions already",
                          kMaxReservedSessions};
  }
  return add(++last_key_, {.name = {context_.node, login, number}});
}

void SessionTable::end_others(const std::string& login, const UserSession* kept) {
  for (auto* session : of_login(login)) {
    if (session != kept) session->end(true, "another session of its login cleared it");
  }
}

UserSession& SessionTable::add(std::uint64_t key, SessionRecord record) {
  auto& session = by_name_[{record.name.login, record.name.number}];
  session = std::make_unique<UserSession>(context_, key, std::move(record),
                                          [this](UserSession& ended) { retire(ended); });
  if (session->claimed()) by_secret_[session->secret()] = session.get();
  return *session;
}

void SessionTable::retire(UserSession& session) {
  by_secret_.erase(session.secret());
  retired_.push_back(
      std::move(by_name_.extract({session.name().login, session.name().number}).mapped()));
  sweep_.soon();
}

void SessionTable::destroy_retired() {
  for (auto& session : std::exchange(retired_, {})) {
    const auto login = session->name().login;
    session.reset();
    changed_(login);
  }
  context_.unblock();
}

}  // namespace blaster::xmlblaster
