#include "broker/gateway/native/client_protocol.hpp"

#include <fmt/core.h>

#include "broker/gateway/native/client_output.hpp"
#include "broker/net/network.hpp"
#include "broker/net/websocket.hpp"
#include "client/wire/text.hpp"

namespace blaster {
namespace {

// Past this backlog the core leaves a subscriber's messages in the log.
constexpr std::size_t kCongestedBytes = 512 * kKiB;
// A client with this much in unread replies is not read from.
constexpr std::size_t kUnreadReplyBytes = 4 * kMiB;
// How far into a refused message its id is looked for.
constexpr std::size_t kIdSearchBytes = 16 * kKiB;

constexpr int kPulsesPerTimeout = 4;
constexpr Millis kUploadPulse{1000};
constexpr Millis kLoginPulse{2000};

class ClientProtocol final : public Protocol, private ClientSink {
 public:
  ClientProtocol(Connection& connection, Services& services, Format format)
      : connection_{connection},
        services_{services},
        socket_{connection, WebSocket::Role::server},
        output_{connection, socket_, services, format},
        resume_{network().loop(), [this] { serve_kept(); }},
        pulse_{network().loop(), [this] { take_pulse(); }} {
    if (connection.admitted()) join_core();
    await_pulse();
  }

  std::string_view name() const override { return "websocket"; }

  void receive(std::string_view& bytes) override {
    while (!waiting()) {
      const auto piece = socket_.read(bytes);
      if (!piece) break;
      take(*piece);
    }
    flush();
    // While only a login waits, reading goes on, to notice a hang-up.
    connection_.pause(waiting() && !(logging_in_ && bytes.empty()));
  }

  bool awaits_drain() const override { return was_congested_ || unread_replies_ > 0; }

  void drained() override {
    unread_replies_ = std::min(unread_replies_, connection_.backlog());
    if (stalled_ && unread_replies_ < kUnreadReplyBytes) {
      stalled_ = false;
      resume_.soon();
    }
    if (was_congested_ && has_room()) {
      was_congested_ = false;
      if (core_) core_->drained();
    }
  }

  void turn_away(const Error& reason) override {
    refuse({}, reason);
    socket_.close(reason.code == Code::unavailable ? WebSocket::Status::going_away
                                                   : WebSocket::Status::policy_violation,
                  reason.message);
  }

 private:
  using Opcode = WebSocket::Opcode;

  Network& network() const { return connection_.network(); }
  // Whether the request at the front of a message is a frame, and not JSON.
  bool is_frame(std::string_view message) const {
    if (!output_.mixed()) return output_.format() == Format::binary;
    return message.starts_with(static_cast<char>(frames::Kind::request));
  }
  bool halted() const {
    return paused_ || logging_in_ || stalled_ || awaited_turn_ || !connection_.open();
  }
  bool has_room() const {
    return connection_.backlog() < kCongestedBytes && !connection_.must_drain();
  }
  bool waiting() const { return halted() || kept_whole_; }

  // Messages in.

  void take(const WebSocket::Piece& piece) {
    if (piece.first) skipping_ = false;
    if (skipping_) return;
    auto bytes = piece.bytes;
    if (auto fault = check(piece)) return skip(bytes, *fault);
    if (piece.first && piece.last) {
      serve(bytes);
      if (bytes.empty()) return;
    } else if (auto fault = connection_.hold_input(kept_.size() + bytes.size())) {
      return skip(bytes, *fault);
    }
    kept_.append(bytes);
    kept_whole_ = piece.last;
    kept_whole_ ? serve_kept() : show_progress(piece.first);
  }

  void stirred() override {
    if (connection_.admitted()) show_progress(network().loop().now() > next_pong_ + kUploadPulse);
  }

  // The client's own pings wait behind a long upload, so it is shown that bytes arrive.
  void show_progress(bool began) {
    const auto now = network().loop().now();
    if (!began && now < next_pong_) return;
    if (!began && !congested()) output_.show_life();
    next_pong_ = now + kUploadPulse;
  }

  Fault check(const WebSocket::Piece& piece) const {
    const auto usual = output_.format() == Format::json ? Opcode::text : Opcode::binary;
    if (piece.opcode != usual && !output_.mixed()) {
      return Error{Code::bad_request,
                   "send JSON in text messages, or frames in binary ones after asking for the "
                   "subprotocol blaster.bin"};
    }
    const auto size = kept_.size() + piece.bytes.size() + piece.announced;
    if (size <= kSmallRequestBytes) return {};
    if (!core_ && !awaits_first_request()) return not_logged_in();
    const auto login = core_ ? connection_.login() : Login{std::string{kAnonymous}};
    const auto& limits = network().config().limits;
    if (auto fault = check_large_request(network().broker().policy(), login)) return fault;
    if (size <= max_request_bytes(limits)) return {};
    return Error{Code::too_large,
                 fmt::format("a WebSocket message may have {} bytes and a payload {} "
                             "(limits/messageBytes); send less at a time",
                             max_request_bytes(limits), limits.message_bytes)};
  }

  // Refuses a message, whose further pieces are then dropped as they come.
  void skip(std::string_view latest, const Error& reason) {
    flush();
    kept_.append(latest.substr(0, kIdSearchBytes));
    refuse(id_at_start(std::string_view{kept_}.substr(0, kIdSearchBytes)), reason);
    forget_kept();
    skipping_ = true;
  }

  std::string id_at_start(std::string_view start) {
    if (!is_frame(start)) {
      services_.reader.read_json(start);
      return services_.reader.request().id;
    }
    // The frame's length is put right, so that its first fields can be read.
    const auto length_end = std::find_if(start.begin() + (start.empty() ? 0 : 1), start.end(),
                                         [](char byte) { return (byte & 0x80) == 0; });
    if (length_end == start.end()) return {};
    const std::string_view body{length_end + 1, start.end()};
    std::string frame;
    frames::append_head(frame, frames::Kind::request, body.size());
    std::string_view whole = frame.append(body);
    services_.reader.read_frame(whole);
    return services_.reader.request().id;
  }

  void serve_kept() {
    if (kept_whole_) {
      auto rest = std::string_view{kept_}.substr(served_);
      serve(rest);
      flush();
      served_ = kept_.size() - rest.size();
      if (rest.empty()) forget_kept();
      if (kept_whole_ && !halted()) resume_.soon();
    }
    connection_.pause(waiting());
  }

  void forget_kept() {
    std::string{}.swap(kept_);
    served_ = 0;
    kept_whole_ = false;
    connection_.hold_input(0);
  }

  // Takes requests off the front of a message, a turn's worth at most.
  void serve(std::string_view& message) {
    const auto stop_at = message.size() - std::min(message.size(), Buffers::kReadBytes);
    while (message.size() > stop_at && !halted()) {
      if (awaits_first_request()) return serve_first(message);
      auto& scanner = services_.scanner;
      const auto* write =
          is_frame(message) ? scanner.scan_frame(message) : scanner.scan_json(message);
      write != nullptr ? handle(*write) : serve_request(message);
    }
  }

  // Where visitors are welcome, whoever does not start with `hello` is one.
  bool awaits_first_request() const { return !core_ && network().config().security.anonymous; }

  void serve_first(std::string_view& message) {
    auto& reader = services_.reader;
    auto rest = message;
    const auto fault = is_frame(rest) ? reader.read_frame(rest) : reader.read_json(rest);
    fault || reader.request().op == Op::hello ? serve_request(message) : visit(reader.request().id);
  }

  void serve_request(std::string_view& message) {
    flush();
    auto& reader = services_.reader;
    auto bytes = message;
    const auto fault = is_frame(message) ? reader.read_frame(message) : reader.read_json(message);
    if (!fault && may_take_long(reader.request().op)) {
      if (!serve_read(services_.command)) message = bytes;
      return;
    }
    bytes.remove_suffix(message.size());
    if (!fault) {
      handle(services_.command);
    } else if (!is_frame(bytes) && !is_utf8(bytes)) {
      // What the reader accepts is UTF-8, so only what it refuses needs this check.
      socket_.close(WebSocket::Status::invalid_text,
                    "a text message is not UTF-8; send other bytes as data64");
    } else {
      refuse(reader.request().id, *fault);
      charge_for_refusal();
    }
  }

  // False if the request must be read again when its turn has come.
  bool serve_read(Command& command) {
    auto& time = network().reading_time();
    if (!time.used_up()) {
      had_large_reply_ = command.request.op == Op::subscribe;  // A flood must not go first.
      time.spend([&] { handle(command); });
      return true;
    }
    awaited_turn_ = std::make_unique<Lifetime>();
    auto go_on = awaited_turn_->guard([this] {
      awaited_turn_.reset();
      serve_kept();
    });
    had_large_reply_ ? time.wait(std::move(go_on)) : time.wait_first(std::move(go_on));
    return false;
  }

  // A block gathers only what has arrived already, so it delays nothing.
  void flush() {
    if (core_) core_->flush();
  }

  void handle(const Write& write) {
    if (!core_) return refuse(std::string{write.id}, not_logged_in());
    connection_.bind_to_user();
    core_->write(write);
  }

  void handle(Command& command) {
    auto& request = command.request;
    if (request.op == Op::hello) return greet(request);
    if (!core_) return refuse(request.id, not_logged_in());
    if (request.op != Op::ping && request.op != Op::status) connection_.bind_to_user();
    request.takes_escaped = output_.format() == Format::json;
    core_->request(command);
  }

  // Logging in.

  static Error not_logged_in() {
    return {Code::unauthenticated,
            "this node requires a login; first send hello with a user and a password, or a token"};
  }

  void greet(Request& hello) {
    output_.adopt(hello);
    auto password = std::exchange(hello.password, {});
    auto token = std::exchange(hello.token, {});
    if (core_ && hello.user.empty() && password.empty() && token.empty()) {
      return core_->request(hello);
    }
    if (!token.empty() && !password.empty()) {
      return refuse(hello.id, {Code::bad_request, "give a `token` or a `password`, not both"});
    }
    logging_in_ = true;
    pulse_.by(network().loop().now() + kLoginPulse);
    const auto done = [this, hello](Fault fault) { logged_in(hello, std::move(fault)); };
    token.empty() ? connection_.log_in(hello.user, std::move(password), done)
                  : connection_.log_in_with_token(std::move(token), done);
  }

  void logged_in(Request hello, Fault fault) {
    logging_in_ = false;
    resume_.soon();
    if (fault) {
      refuse(hello.id, *fault);
      return charge_for_refusal();
    }
    const bool renewal = core_ && user_ == connection_.user();
    renewal ? core_->renew(connection_.login()) : join_core();
    core_->request(hello);
  }

  // `id` is that of the request that waits for this, if any does.
  void visit(const std::string& id) {
    logging_in_ = true;
    connection_.log_in({}, {}, [this, id](const Fault& fault) {
      logging_in_ = false;
      resume_.soon();
      if (!fault) return join_core();
      if (!id.empty()) refuse(id, *fault);
      connection_.turn_away(*fault);
    });
  }

  void join_core() {
    user_ = connection_.user();
    paused_ = false;
    core_ = network().broker().open_connection(*this, connection_.login());
  }

  // A request that the core has not seen counts against the rate too, as a ping without an id.
  void charge_for_refusal() {
    Request ping{.op = Op::ping};
    if (core_ && connection_.login().allowance) core_->request(ping);
  }

  // Messages out.

  void refuse(const std::string& id, Error error) {
    auto answer = refusal(std::move(error));
    answer.id = id;
    network().broker().count_refusal(answer.error->code);
    reply(answer);
  }

  void reply(const Reply& reply) override {
    const auto size = output_.send(reply);
    had_large_reply_ |= size >= Connection::kLargeBytes;
    count_unread(size);
  }

  void reply_to_each(const Slice& writes, const Reply& first) override {
    count_unread(output_.reply_to_each(writes, first));
  }

  void reply_with(const Body& answer) override { count_unread(output_.reply_with(answer)); }

  void count_unread(std::size_t reply_bytes) {
    // Below this, counting would only cost a turn for each reply.
    if (connection_.backlog() < kCongestedBytes) return;
    unread_replies_ += reply_bytes;
    stalled_ |= unread_replies_ >= kUnreadReplyBytes;
  }

  void deliver(const Delivery& delivery) override { output_.deliver(delivery); }
  void notify(const Event& event) override { output_.send(event); }

  bool takes_requests() const override { return true; }

  bool congested() const override {
    if (has_room() && connection_.open()) return false;
    was_congested_ = true;
    return true;
  }

  void pause(bool paused) override {
    paused_ = paused;
    paused ? connection_.pause(true) : resume_.soon();
  }

  void dismiss(const Error& reason) override { connection_.turn_away(reason); }

  // Liveness.

  std::uint32_t probe() override {
    connection_.silence();  // From here on, it sees whether the peer takes any of a backlog.
    return socket_.ping();
  }

  // A pong may pass a long message between two of its frames.
  bool is_held_up(std::uint32_t probe, Duration span) override {
    const bool waits = !socket_.is_answered(probe) || !kept_.empty();
    return waits && connection_.silence() < span;
  }

  void await_pulse() {
    const auto& config = network().config();
    const auto period = config.client_timeout / kPulsesPerTimeout;
    const Millis patience{config.limits.handshake_millis / 2};
    pulse_.after(awaits_first_request() ? std::min(period, patience) : period);
  }

  void take_pulse() {
    const auto timeout = network().config().client_timeout;
    if (paused_ || logging_in_ || awaited_turn_) connection_.note_life();
    if (awaits_first_request() && !logging_in_) visit({});
    const auto silence = connection_.silence();
    if (silence >= timeout) {
      return connection_.turn_away(
          {Code::unavailable, fmt::format("nothing, not even a pong, has come for {} ms; read from "
                                          "the connection, so that pings are answered",
                                          timeout.count())});
    }
    if (silence >= timeout / kPulsesPerTimeout) socket_.send(Opcode::ping, {});
    await_pulse();
    if (!logging_in_) return;
    // Its password may wait long behind others, and the client must not give up meanwhile.
    if (!congested()) output_.show_life();
    pulse_.by(network().loop().now() + kLoginPulse);
  }

  Connection& connection_;
  Services& services_;
  WebSocket socket_;
  ClientOutput output_;

  // The flags stand together, since padding would count in every idle connection.
  bool kept_whole_ = false;
  bool skipping_ = false;
  bool paused_ = false;  // By the core.
  bool logging_in_ = false;
  bool stalled_ = false;  // By its unread replies.
  bool had_large_reply_ = false;
  mutable bool was_congested_ = false;

  std::string kept_;  // A message that is still arriving or, from `served_` on, waits its turn.
  std::size_t served_ = 0;
  Instant next_pong_{};
  std::size_t unread_replies_ = 0;

  std::string user_;
  Timer resume_;
  Timer pulse_;
  std::unique_ptr<Lifetime> awaited_turn_;  // While it waits at Network::reading_time().
  std::unique_ptr<RequestSink> core_;       // Null until it has logged in.
};

}  // namespace

std::unique_ptr<Protocol> serve_client(Connection& connection, Services& services, Format format) {
  return std::make_unique<ClientProtocol>(connection, services, format);
}

}  // namespace blaster
