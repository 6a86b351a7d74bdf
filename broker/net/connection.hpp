#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "broker/net/forwarding.hpp"
#include "broker/net/stream.hpp"
#include "broker/net/tcp.hpp"
#include "broker/net/tls.hpp"

namespace blaster {

class Network;

// What a connection speaks at present. Destroyed on a later turn than the one that ends it.
class Protocol {
 public:
  virtual ~Protocol() = default;
  virtual std::string_view name() const { return {}; }  // In an admin's list of connections.
  // Takes bytes off the front. Those left are offered again on a later turn, when not paused.
  virtual void receive(std::string_view& bytes) = 0;
  // Bytes have arrived, but not yet all of their TLS record.
  virtual void stirred() {}
  // Whether drained() is wanted when the backlog falls. It costs a turn.
  virtual bool awaits_drain() const { return false; }
  virtual void drained() {}
  // The peer will send no more. True if the protocol will close the connection itself.
  virtual bool outlasts_input() { return false; }
  // Tells the peer why, as well as the protocol can. The connection then closes.
  virtual void turn_away(const Error& /*reason*/) {}
};

// A TCP connection, plain or TLS, and the protocol on it.
//
// It reads once in a turn, so nobody starves the others, and writes when the turn ends. Its calls
// only buffer, and it is destroyed only from its own timer, so the core may call it at any time.
//
// Small output is copied. Large output waits by reference, in a queue that exists only meanwhile,
// and is encrypted as the socket takes it. The output's code is in connection_output.cpp, and
// that of logins in admission.cpp.
class Connection final : public Stream, private TcpSocket::Watcher {
 public:
  // From this size on, send() shares the bytes with the connections that have the same to send.
  static constexpr std::size_t kLargeBytes = 512 * kKiB;

  Connection(Network& network, std::unique_ptr<TcpSocket> socket, bool accepted);
  ~Connection() override;

  // Starts the protocol, or replaces it; the old one lives until the turn's end.
  void speak(std::unique_ptr<Protocol> protocol);
  // For a dialled connection: output waits until the server has proved to be `host`.
  void secure_towards(const std::string& host);

  // The unsent bytes, to append to. Those appended earlier stay in place while epoch() is the same.
  ByteBuffer& output() {
    if (unwritten_->size() >= next_check_) prepare_output();
    return *unwritten_;
  }
  void write_now() { open() ? write(false) : void(); }
  std::uint64_t epoch() const { return epoch_; }

  void send(std::string_view bytes) override;
  void send_shared(SharedBytes bytes) override;
  void pack_with(Packer packer) override { packer_ = std::make_unique<Packer>(std::move(packer)); }
  std::size_t backlog() const override {
    return plain_.size() + wire_.size() - sent_ + (queue_ ? queue_->size() : 0) +
           (std::max(aside_, kLargeBytes) - kLargeBytes);
  }
  // Its socket is full while the node is short of memory for output, so it should get no more.
  bool must_drain() const { return blocked_ && output_is_tight(); }
  // Links bound their own output, and are never dropped for the sake of `limits/outputBytes`.
  void mark_as_link() { is_client_ = false; }
  bool flushed() const { return backlog() == 0 && aside_ == 0; }
  void pause(bool paused) override;
  Fault hold_input(std::size_t bytes) override;

  void close() override;
  void turn_away(const Error& reason);
  void abort(std::string reason);  // Ends it without sending what is buffered.
  bool open() const { return state_ == State::open; }
  const std::string& end_reason() const { return end_reason_; }

  // An empty name or password stands for the one that a client certificate proves.
  void log_in(std::string user, std::string password, std::function<void(Fault)> done) override;
  // When the token expires, the connection is turned away, unless it has logged in again.
  void log_in_with_token(std::string token, std::function<void(Fault)> done);
  Login login() const override { return {user_, true, claims_, allowance_}; }
  void bind_to_user() { bound_ = true; }  // It has acted as its user, and cannot become another.
  void admit() override;
  void log_out();
  void forget_token();  // The request that it came with is over.
  // The client's, also behind a proxy.
  std::string address() const { return forwarded_ ? forwarded_->address : socket_->peer(); }
  const std::string& user() const { return user_; }  // Of the last login that passed.
  bool admitted() const { return admitted_; }
  void renew_deadline();           // Of one that is not admitted.
  bool shows_certificate() const;  // A good one, of a known user.
  bool secure() const { return tls_ != nullptr; }
  // Learns from a request's head for whom the connection acts until the next one.
  Fault identify_caller(const HttpHead& request);
  // An error if passwords would cross a network in the clear against `tls/required`, or if a proxy
  // brings a stranger to a node that asks for no login.
  Fault check_privacy() const;

  // The time since the peer last sent bytes or took some of a backlog. Ask at intervals.
  Duration silence();
  void note_life();

  Network& network() const { return network_; }
  TcpSocket& socket() const { return *socket_; }

 private:
  friend class Arrivals;
  friend class Network;
  enum class State : std::uint8_t { open, closing, lingering, dead };
  using Conclusion = std::function<void(Result<Login>)>;
  // Closing with input unread resets the connection, which can cost the peer our last words.
  static constexpr Millis kLinger{5'000};

  void readable() override;
  void writable() override;
  void shake_hands();
  void read();
  void receive(std::string_view bytes);
  void take(std::string_view bytes);
  void offer(std::string_view& bytes);
  void prepare_output();
  void write(bool may_go_aside = true);
  void write_aside();
  void wrote(std::optional<std::size_t> size);
  void block();
  bool output_is_tight() const;
  void write_queue();
  std::size_t write_queue_step();
  void end_queue();
  void drop_output();
  void count_output();
  void flush();
  void follow_up();
  void expire();
  void stop_output();
  Result<std::string> certified_name() const;
  void check_login(std::function<void(const Conclusion&)> check, std::function<void(Fault)> done);
  void verify_in_turn(const std::string& token, const Conclusion& conclude);
  Fault take_login(Login login);

  Network& network_;
  std::unique_ptr<TcpSocket> socket_;
  std::list<Connection>* list_ = nullptr;  // Which of the network's lists holds it, and where.
  std::list<Connection>::iterator place_;

  std::string held_;  // Read, but not yet taken by the protocol from `held_from_` on.
  std::size_t held_from_ = 0;
  std::size_t input_share_ = 0;

  ByteBuffer plain_;  // Waits to be encrypted.
  ByteBuffer wire_;   // Waits for the socket, from `sent_` on.
  std::size_t sent_ = 0;
  // With the sending thread, ahead of `wire_`. Like those in the kernel, they are no backlog, up to
  // kLargeBytes.
  std::size_t aside_ = 0;
  std::unique_ptr<OutputQueue> queue_;  // Follows both buffers.
  std::unique_ptr<Packer> packer_;
  std::size_t output_share_ = 0;  // The memory of its own that the network has counted.
  Instant blocked_since_;
  ByteBuffer* unwritten_ = &wire_;
  std::size_t next_check_ = 0;  // Zero until this turn's flush is arranged.
  std::uint64_t epoch_ = 0;
  std::unique_ptr<TlsSession> tls_;

  State state_ = State::open;
  bool may_start_tls_;
  bool is_client_;
  bool admitted_ = false;
  bool bound_ = false;
  bool being_checked_ = false;  // Its login waits for the node, which is not the client's fault.
  bool queue_waits_ = false;    // For its share of a turn.
  bool reprieved_ = false;      // Its TLS handshake has been given more time, for long chains.
  bool paused_ = false;
  bool awaiting_input_ = false;
  bool input_ended_ = false;
  bool blocked_ = false;  // The socket is full.
  bool broken_ = false;   // The socket takes no more, though it may have more to read.
  bool backlog_fell_ = false;
  bool was_behind_ = false;  // When silence() last looked, the peer had not taken all.
  std::uint64_t written_ = 0;
  std::uint64_t taken_ = 0;
  Instant last_life_;
  std::unique_ptr<ForwardedCaller> forwarded_;
  std::string user_;
  ClaimsPtr claims_;
  AllowancePtr allowance_;
  Allowance::Hold place_in_quotas_;
  std::int64_t number_ = 0;  // Unique; about the microseconds from the start to its admission.
  std::string end_reason_;

  Timer flush_;
  Timer follow_up_;
  Timer deadline_;
  Lifetime lifetime_;
  std::vector<std::unique_ptr<Protocol>> replaced_;
  std::unique_ptr<Protocol> protocol_;
};

}  // namespace blaster
