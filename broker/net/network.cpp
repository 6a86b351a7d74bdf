#include "broker/net/network.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include "client/wire/text.hpp"

namespace blaster {
namespace {

// An ordinary request that falls across two reads is not refused because others hoard.
constexpr std::size_t kFreeInputBytes = 16 * kKiB;

// The rest are for the store, for links, and for telling further clients why they are refused.
std::size_t descriptors_for_clients() {
  constexpr rlim_t kReserved = 128;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur - std::min(kReserved, limit.rlim_cur / 2);
}

}  // namespace

Network::Network(Reactor& reactor, Broker& broker, Credentials credentials)
    : reactor_{reactor},
      broker_{broker},
      credentials_{std::move(credentials)},
      logins_{reactor, credentials_.users},
      descriptors_{descriptors_for_clients()} {}

Network::~Network() { abort_all(); }

Connection& Network::add(std::unique_ptr<TcpSocket> socket, bool accepted) {
  while (accepted && !pending_.empty() && pending_.size() >= config().limits.pending_logins) {
    evict_oldest_pending();
  }
  auto& list = accepted ? pending_ : uncounted_;
  auto& connection = list.emplace_back(*this, std::move(socket), accepted);
  connection.list_ = &list;
  connection.place_ = std::prev(list.end());
  return connection;
}

void Network::evict_oldest_pending() {
  const Error reason{Code::unavailable,
                     fmt::format("more than {} connections are waiting to log in "
                                 "(limits/pendingLogins), and the oldest is dropped; try again",
                                 config().limits.pending_logins)};
  auto& oldest = pending_.front();
  if (oldest.open()) warn(reason.message);
  oldest.turn_away(reason);
  oldest.flush();
  oldest.abort({});
  move(oldest, uncounted_);
}

void Network::move(Connection& connection, ConnectionList& to) {
  to.splice(to.end(), *connection.list_, connection.place_);
  connection.list_ = &to;
}

void Network::release(Connection& connection) { connection.list_->erase(connection.place_); }

void Network::identify(Logins::Attempt attempt, const Result<std::string>& certified,
                       const std::function<void(Result<std::string>)>& answer) {
  auto& user = attempt.user;
  if (user.size() > kMaxNameBytes || !is_utf8(user)) {
    return answer(Error{Code::bad_request, fmt::format("a user's name must be UTF-8 text of at "
                                                       "most {} bytes",
                                                       kMaxNameBytes)});
  }
  if (user.empty() && certified) user = *certified;
  if (!credentials_.users) return answer(user.empty() ? "anonymous" : user);
  if (certified && user == *certified && has_user(user)) return answer(user);
  if (attempt.password.empty() && !certified) return answer(certified.error());
  if (user.empty()) {
    return answer(
        Error{Code::unauthenticated, "this node requires a login; give a user and a password"});
  }
  attempt.answer = [user, answer](bool passed) {
    if (passed) return answer(user);
    answer(Error{Code::unauthenticated,
                 "wrong user or password; logins are those of the node's security/htpasswd"});
  };
  logins_.check(std::move(attempt));
}

bool Network::has_user(std::string_view name) const {
  return credentials_.users && !credentials_.users->hash_of(name).empty();
}

Fault Network::check_capacity() const {
  const auto limit = config().limits.connections;
  if (admitted_.size() < std::min(limit, descriptors_)) return {};
  return Error{
      Code::unavailable,
      fmt::format(
          "this node has {} connections, all that {} allows; try again later", admitted_.size(),
          limit <= descriptors_ ? "limits/connections" : "its limit on open files (ulimit -n)")};
}

Fault Network::admit(Connection& connection, std::string_view user) {
  if (connection.list_ == &pending_) {
    if (auto exposed = connection.check_privacy()) return exposed;
    // A crowd of clients must not cut the node off from its neighbours.
    const auto& nodes = config().topology;
    const bool neighbour =
        std::any_of(nodes.begin(), nodes.end(), [&](const auto& node) { return node.id == user; });
    if (auto full = neighbour ? Fault{} : check_capacity()) {
      warn(full->message);
      return full;
    }
    move(connection, admitted_);
  }
  connection.admitted_ = true;
  connection.deadline_.cancel();
  return {};
}

Fault Network::share_input(std::size_t& share, std::size_t bytes) {
  input_bytes_ -= std::exchange(share, 0);
  if (bytes <= kFreeInputBytes) return {};
  if (const auto limit = config().limits.input_bytes; input_bytes_ + bytes > limit) {
    return Error{Code::unavailable,
                 fmt::format("requests that are still arriving would take more than {} bytes "
                             "(limits/inputBytes); try again",
                             limit)};
  }
  share = bytes;
  input_bytes_ += bytes;
  return {};
}

void Network::reload(Credentials credentials) {
  const auto before = std::exchange(credentials_, std::move(credentials)).users;
  const auto& now = credentials_.users;
  logins_.reload(now);
  if (!now) return;
  for (auto& connection : admitted_) {
    if (!before || before->hash_of(connection.user()) != now->hash_of(connection.user())) {
      connection.turn_away(
          {Code::unauthenticated, "this login has been changed or removed; log in again"});
    }
  }
}

void Network::turn_away_all(const Error& reason) {
  for (auto* list : {&pending_, &admitted_, &uncounted_}) {
    for (auto& connection : *list) connection.turn_away(reason);
  }
}

void Network::abort_all() {
  // The core may write to any connection while another's session ends.
  for (auto* list : {&pending_, &admitted_, &uncounted_}) {
    for (auto& connection : *list) connection.abort({});
  }
  for (auto* list : {&pending_, &admitted_, &uncounted_}) list->clear();
}

bool Network::flushed() const {
  return std::ranges::all_of(admitted_, &Connection::flushed) &&
         std::ranges::all_of(uncounted_, &Connection::flushed);
}

void Network::warn(std::string_view text) {
  if (loop().now() < next_warning_) return;
  next_warning_ = loop().now() + std::chrono::seconds{1};
  loop().log(Severity::warning, text);
}

}  // namespace blaster
