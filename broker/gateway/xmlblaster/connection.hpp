#pragma once

#include <optional>
#include <string>

#include "broker/gateway/xmlblaster/compression.hpp"
#include "broker/gateway/xmlblaster/publisher.hpp"
#include "broker/net/stream.hpp"

namespace blaster::xmlblaster {

// One client's socket. Its frames take effect in the order sent: publishes may overlap each other,
// while any other call runs alone. A frame whose turn has not come stays in the reader, and the
// stream is paused, so a client cannot make the node hold more by sending more.
//
// The frames are handled in connection.cpp, and the calls in connection_calls.cpp.
class SocketConnection final : public StreamHandler, private CallbackChannel {
 public:
  SocketConnection(SocketContext& context, SessionTable& session_table, PtpRouter& ptp_router,
                   Stream& stream)
      : context_{context},
        session_table_{session_table},
        ptp_router_{ptp_router},
        stream_{stream} {}
  ~SocketConnection() override;

  void receive(std::string_view bytes) override;
  void drained() override;

 private:
  void write(const Frame& frame, SharedBytes content) override;
  bool congested() const override;

  void hang_up() override {
    session_ = nullptr;
    close();
  }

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

  SocketContext& context_;
  SessionTable& session_table_;
  PtpRouter& ptp_router_;
  Stream& stream_;
  // The stream packs with it, and may go on doing so after this has gone.
  std::shared_ptr<Compression> compression_ = std::make_shared<Compression>();
  FrameReader reader_;
  SocketPublisher publisher_{context_, session_table_, ptp_router_};
  std::string output_;

  UserSession* session_ = nullptr;  // The one that gets its updates here.
  bool admitted_ = false;
  bool closed_ = false;
  bool paused_ = false;
  bool short_of_memory_ = false;  // limits/inputBytes has no room for the frame being read.

  std::size_t unanswered_ = 0;
  bool running_alone_ = false;
  bool clogged_ = false;  // The client is not reading its replies.
  bool waits_for_core_ = false;

  std::optional<Instant> pinged_;  // Since when the client owes a sign of life.
  std::uint64_t pings_ = 0;
  Timer pinging_{context_.loop, [this] { ping(); }};
  Timer working_{context_.loop, [this] { work(); }};
  Lifetime lifetime_;
  Lifetime calls_lifetime_;  // It ends as the connection closes.
};

}  // namespace blaster::xmlblaster
