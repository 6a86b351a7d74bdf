#include "broker/net/network.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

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
      descriptors_{descriptors_for_clients()} {
  for (const auto& notice : credentials_.notices) loop().log(Severity::warning, notice);
  broker_.set_connection_table(this);
  reactor_.poller().after_watchers([this] { arrivals_.deliver(); });
}

Network::~Network() {
  abort_all();
  broker_.set_connection_table(nullptr);
  reactor_.poller().after_watchers([] {});
}

Connection& Network::add(std::unique_ptr<TcpSocket> socket, bool accepted) {
  while (accepted && pending_.size() + checking_.size() >= room_for_pending()) {
    evict_oldest_pending();
  }
  auto& list = accepted ? pending_ : uncounted_;
  auto& connection = list.emplace_back(*this, std::move(socket), accepted);
  connection.list_ = &list;
  connection.place_ = std::prev(list.end());
  return connection;
}

// Were they to use up the descriptors, a newcomer could not even be accepted.
std::size_t Network::room_for_pending() const {
  constexpr std::size_t kForRefusals = 32;
  const auto descriptors = descriptors_ - std::min(descriptors_, admitted_.size()) + kForRefusals;
  return std::min(config().limits.pending_logins, descriptors);
}

void Network::set_being_checked(Connection& connection, bool checked) {
  connection.being_checked_ = checked;
  if (connection.list_ == (checked ? &pending_ : &checking_)) {
    move(connection, checked ? checking_ : pending_);
  }
}

void Network::evict_oldest_pending() {
  const Error reason{
      Code::unavailable,
      fmt::format("more than {} connections are waiting to log in "
                  "(limits/pendingLogins, or ulimit -n), and the oldest is dropped; try again",
                  room_for_pending())};
  auto& oldest = (checking_.size() > pending_.size() ? checking_ : pending_).front();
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

Result<std::string> Network::check_certified(Result<std::string> name) const {
  if (!name || name->empty() || !credentials_.authority_opens_etcd ||
      broker_.policy().is_node(*name)) {
    return name;
  }
  return Error{Code::unauthenticated,
               "a certificate from this node's tls/ca can also write to etcd, so it is no login "
               "for a user; give a password, or give etcd an authority of its own (tls/etcd/cert)"};
}

bool Network::has_user(std::string_view name) const {
  return credentials_.users && !credentials_.users->hash_of(name).empty();
}

Fault Network::check_capacity() const {
  const auto limit = config().limits.connections;
  if (admitted_.size() < capacity()) return {};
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
    connection.number_ = last_number_ =
        std::max(last_number_ + 1, (loop().now() - opened_).count());
  }
  connection.admitted_ = true;
  connection.deadline_.cancel();
  return {};
}

Fault Network::share_input(Connection& connection, std::size_t bytes) {
  auto& share = connection.input_share_;
  const auto& allowance = connection.allowance_;
  if (allowance && share != 0) allowance->hold_input(0, 0);
  input_bytes_ -= std::exchange(share, 0);
  if (bytes <= kFreeInputBytes) return {};
  const auto limit = config().limits.input_bytes;
  if (input_bytes_ + bytes > limit) {
    return Error{Code::unavailable,
                 fmt::format("requests that are still arriving would take more than {} bytes "
                             "(limits/inputBytes); try again",
                             limit)};
  }
  if (auto fault = allowance ? allowance->hold_input(bytes, limit / kLargestShare) : Fault{}) {
    return fault;
  }
  share = bytes;
  input_bytes_ += bytes;
  return {};
}

void Network::share_output(std::size_t& share, std::size_t bytes) {
  output_bytes_ += bytes - std::exchange(share, bytes);
  if (output_bytes() > config().limits.output_bytes) relief_.soon();
}

void Network::drop_stalled_clients() {
  std::vector<Connection*> stalled;
  for (auto* list : lists()) {
    for (auto& connection : *list) {
      if (connection.is_client_ && connection.blocked_ && connection.backlog() > 0) {
        stalled.push_back(&connection);
      }
    }
  }
  if (stalled.empty()) return;
  std::ranges::sort(stalled, {}, &Connection::blocked_since_);
  stalled.pop_back();  // One message may be larger than the limit.
  const auto limit = config().limits.output_bytes;
  for (auto* connection : stalled) {
    if (output_bytes() <= limit - limit / 8) break;
    warn(
        fmt::format("clients have yet to read more than {} bytes (limits/outputBytes), so those "
                    "that have read nothing for longest are dropped, such as '{}' at {}",
                    limit, connection->user(), connection->socket().peer()));
    connection->abort({});
    connection->drop_output();
  }
}

void Network::reload(Credentials credentials) {
  for (const auto& notice : credentials.notices) {
    if (!holds(credentials_.notices, notice)) loop().log(Severity::warning, notice);
  }
  const auto before = std::exchange(credentials_, std::move(credentials)).users;
  logins_.reload(credentials_.users);
  for (auto& connection : admitted_) {
    if (!broker_.policy().requires_login()) {
      if (const auto exposed = connection.check_privacy()) connection.turn_away(*exposed);
    } else if (!still_holds(connection, before.get())) {
      connection.turn_away(
          {Code::unauthenticated, "this login has been changed or removed; log in again"});
    }
  }
}

Measurements Network::measurements() const {
  auto taken = broker_.measurements();
  taken.memory.push_back({"limits/inputBytes", input_bytes_, config().limits.input_bytes});
  taken.memory.push_back({"limits/outputBytes", output_bytes(), config().limits.output_bytes});
  return taken;
}

void Network::turn_away_all(const Error& reason) {
  for (auto* list : lists()) {
    for (auto& connection : *list) connection.turn_away(reason);
  }
}

void Network::abort_all() {
  // The core may write to any connection while another's session ends.
  for (auto* list : lists()) {
    for (auto& connection : *list) connection.abort({});
  }
  for (auto* list : lists()) list->clear();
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
