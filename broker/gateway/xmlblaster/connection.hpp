#pragma once

#include <optional>
#include <string>

#include "broker/gateway/xmlblaster/compression.hpp"
#include "broker/gateway/xmlblaster/foreign_login.hpp"
#include "broker/gateway/xmlblaster/publisher.hpp"
#include "broker/net/stream.hpp"

namespace blaster::xmlblaster {

// One client's socket. Its frames take effect in the order sent: publishes may overlap each other,
// while any other call runs alone. A frame whose turn has not come stays in the reader, and the
// stream is paused, so a client cannot make the node hold more by sending more.
//
// The frames are handled in connection.cpp, the calls in connection_calls.cpp, and this node's own
// login at the other end, if it has one, in connection_foreign.cpp.
class SocketConnection final : public StreamHandler, private CallbackChannel {
 public:
  // Whether this node was logged in, and else why not.
  using DialEnded = std::function<void(bool was_up, const std::string& problem)>;

  SocketConnection(SocketContext& context, SessionTable& session_table, PtpRouter& ptp_router,
                   ForeignNodes& foreign_nodes, Stream& stream);
  ~SocketConnection() override;

  // For a connection that this node has made: logs in at that xmlBlaster node.
  void dial(const std::string& peer, bool compress, DialEnded ended);
  void receive(std::string_view bytes) override;
  void drained() override;

 private:
  void write(const Frame& frame, SharedBytes content) override;
  bool congested() const override;

  void hang_up() override {
    session_ = nullptr;
    close();
  }

  void pack_output();
  void work();
  bool handle_frames();  // False if it stopped for another reason than lack of input.
  std::size_t frame_limit() const;
  bool may_start(const Frame& frame);
  void handle(const Frame& frame);
  void pause_reading(bool paused) {
    if (!closed_ && std::exchange(paused_, paused) != paused) stream_.pause(paused);
  }
  void close();
  void ping();

  UserSession* session_for(std::string_view secret) const {
    if (session_ != nullptr && session_->secret() == secret) return session_;
    return session_table_.with_secret(secret);
  }

  SocketCallPtr begin_call(const Frame& frame, bool alone);
  void invoke(const Frame& frame);
  void dispatch(const Frame& frame, const SocketCallPtr& call);
  UserSession& authenticate(const Frame& frame);
  void connect(std::string_view qos_text, const SocketCallPtr& call);
  void open_session(const ConnectQos& qos, const SocketCallPtr& call);
  void start_updates();
  void disconnect(UserSession& session, std::string_view qos_text, const SocketCallPtr& call);

  // This node's own login.
  struct Foreign {
    Foreign(Loop& loop, std::function<void()> log_in) : retry{loop, std::move(log_in)} {}

    std::shared_ptr<ForeignState> state;
    DialEnded ended;  // Empty for a tunnel.
    std::string problem = "it hung up; check that it is a Blaster or xmlBlaster node";
    std::optional<ForeignLogin> login;
    Timer retry;
  };
  void start_foreign(const std::string& peer);
  bool dialled() const { return foreign_ && foreign_->ended; }
  void check_tunnel(const std::string& login) const;
  void open_tunnel();
  void log_in_there();
  bool take_foreign(const Frame& frame);  // False if it is not that login's.
  void end_foreign();

  SocketContext& context_;
  SessionTable& session_table_;
  PtpRouter& ptp_router_;
  ForeignNodes& foreign_nodes_;
  Stream& stream_;
  // The stream packs with it, and may go on doing so after this has gone.
  std::shared_ptr<Compression> compression_ = std::make_shared<Compression>();
  FrameReader reader_;
  SocketPublisher publisher_{context_, session_table_, ptp_router_};
  std::string output_;

  UserSession* session_ = nullptr;  // The one that gets its updates here.
  std::unique_ptr<Foreign> foreign_;
  bool admitted_ = false;
  bool closed_ = false;
  bool paused_ = false;
  bool short_of_memory_ = false;  // limits/inputBytes has no room for the frame being read.

  std::size_t unanswered_ = 0;
  bool running_alone_ = false;
  bool clogged_ = false;  // The client is not reading its replies.
  bool waits_for_core_ = false;
  bool waits_for_filter_time_ = false;

  std::optional<Instant> pinged_;  // Since when the client owes a sign of life.
  std::uint64_t pings_ = 0;
  Timer pinging_{context_.loop, [this] { ping(); }};
  Timer working_{context_.loop, [this] { work(); }};
  Lifetime lifetime_;
  Lifetime calls_lifetime_;  // It ends as the connection closes.
};

}  // namespace blaster::xmlblaster
