#pragma once

#include <array>
#include <list>
#include <memory>

#include "broker/access/quotas.hpp"
#include "broker/core/broker.hpp"
#include "broker/net/arrivals.hpp"
#include "broker/net/buffers.hpp"
#include "broker/net/connection.hpp"
#include "broker/net/credentials.hpp"
#include "broker/net/logins.hpp"
#include "broker/net/turn_share.hpp"

namespace blaster {

// Owns the node's connections, and keeps the limits that concern them all together.
//
// An accepted connection is pending until it logs in. When too many are, the oldest goes: an honest
// client needs only moments, so a crowd of idle strangers cannot keep it out. Those whose passwords
// wait to be checked are listed apart, and the longer list gives way, so neither kind of crowd
// pushes out the other.
class Network final : private ConnectionTable {
 public:
  Network(Reactor& reactor, Broker& broker, Credentials credentials);
  ~Network() override;

  // The caller gives it a protocol at once.
  Connection& add(std::unique_ptr<TcpSocket> socket, bool accepted);

  // Takes new files, and ends the connections whose logins they no longer bear out.
  void reload(Credentials credentials);
  void turn_away_all(const Error& reason);
  void abort_all();
  bool flushed() const;  // No connection has output waiting.

  std::size_t capacity() const { return std::min(config().limits.connections, descriptors_); }
  // An error if another client would pass `limits/connections`.
  Fault check_capacity() const;
  // For protocols with no field for a token: whether this password is one.
  bool takes_as_token(std::string_view password) const;
  std::int64_t failed_logins() const { return failed_logins_; }
  Measurements measurements() const;  // The core's, and its own memory.
  // Logs what strangers can cause at will, at most once a second.
  void warn(std::string_view text);

  Reactor& reactor() const { return reactor_; }
  Loop& loop() const { return reactor_.loop(); }
  Broker& broker() const { return broker_; }
  const Config& config() const { return broker_.config(); }
  const TlsContext& tls() const { return *credentials_.tls; }
  Buffers& buffers() { return buffers_; }
  SharedOutput& shared_output() { return shared_output_; }
  TurnShare& sending_time() { return sending_time_; }  // For large output.
  TurnShare& reading_time() { return reading_time_; }  // For requests whose replies may be large.

 private:
  friend class Connection;
  using ConnectionList = std::list<Connection>;

  // In the users' file. Policy::knows would also pass the empty name, which is the node itself.
  bool has_user(std::string_view name) const;
  // Finds out who the client is. Answers the moment it decides, so no reload can come between.
  void identify(Logins::Attempt attempt, const Result<std::string>& certified,
                const std::function<void(Result<Login>)>& answer);
  Result<Login> verify(std::string_view token, std::string_view address);
  Error count_failed(const Error& reason);
  // Whether the connection's login has outlasted a reload.
  bool still_holds(const Connection& connection, const Users* before) const;
  Reply list(std::string_view page, std::size_t limit) override;
  bool end(std::string_view name, const Error& reason) override;
  Fault admit(Connection& connection, std::string_view user);
  Result<std::string> check_certified(Result<std::string> name) const;
  void set_being_checked(Connection& connection, bool checked);
  std::size_t room_for_pending() const;
  void evict_oldest_pending();
  std::array<ConnectionList*, 4> lists() {
    return {&pending_, &checking_, &admitted_, &uncounted_};
  }
  static void move(Connection& connection, ConnectionList& to);
  static void release(Connection& connection);
  // Changes a connection's share of `limits/inputBytes`; to nothing if it cannot have that much.
  Fault share_input(Connection& connection, std::size_t bytes);
  // The same for `limits/outputBytes`, past which the clients that have stalled longest are
  // dropped.
  void share_output(std::size_t& share, std::size_t bytes);
  std::size_t output_bytes() const { return output_bytes_ + shared_output_.bytes(); }
  bool output_is_tight() const { return output_bytes() > config().limits.output_bytes / 4; }
  void drop_stalled_clients();
  TurnShare& handshake_time() { return handshake_time_; }

  Reactor& reactor_;
  Broker& broker_;
  Credentials credentials_;
  Logins logins_;
  Quotas quotas_{loop(), config(), broker_.policy()};
  std::int64_t failed_logins_ = 0;
  const Instant opened_ = loop().now();
  std::int64_t last_number_ = 0;
  Buffers buffers_;
  Arrivals arrivals_;
  std::size_t descriptors_;  // How many clients the limit on open files has room for.
  std::size_t input_bytes_ = 0;
  std::size_t output_bytes_ = 0;  // Beside the shared ones.
  SharedOutput shared_output_;
  TurnShare reading_time_{loop()};
  TurnShare sending_time_{loop()};
  TurnShare handshake_time_{loop()};
  Timer relief_{loop(), [this] { drop_stalled_clients(); }};
  Instant next_warning_{};
  ConnectionList pending_;  // Oldest first.
  ConnectionList checking_;
  ConnectionList admitted_;
  ConnectionList uncounted_;  // Dialled, or evicted and about to go.
};

}  // namespace blaster
