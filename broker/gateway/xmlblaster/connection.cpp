#include "broker/gateway/xmlblaster/connection.hpp"

#include "config/text.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kLoginFrameBytes = 64 * kKiB;
constexpr std::size_t kFrameMarginBytes = 1 * kMiB;  // For a key and a qos, beside the content.
constexpr std::size_t kTurnBytes = 256 * kKiB;       // Unpacked input, before others get a turn.
constexpr std::size_t kUpdateBacklogBytes = 256 * kKiB;
constexpr std::size_t kReplyBacklogBytes = 1 * kMiB;
constexpr std::size_t kMaxUnanswered = 1'000;
constexpr Millis kShortestPing{20};

// To compile them can take as long as to apply them, so it counts against the same time.
bool may_hold_filters(const Frame& frame) {
  if (frame.method.starts_with("publish") || frame.method == "connect") return false;
  return text::contains(text::lower(frame.body), "<filter");
}

}  // namespace

SocketConnection::SocketConnection(SocketContext& context, SessionTable& session_table,
                                   PtpRouter& ptp_router, ForeignNodes& foreign_nodes,
                                   Stream& stream)
    : context_{context},
      session_table_{session_table},
      ptp_router_{ptp_router},
      foreign_nodes_{foreign_nodes},
      stream_{stream} {}

SocketConnection::~SocketConnection() {
  lifetime_.renew();
  calls_lifetime_.renew();
  if (session_ != nullptr) session_->lose_peer();
  end_foreign();
}

void SocketConnection::receive(std::string_view bytes) {
  if (closed_) return;
  pinged_.reset();
  if (foreign_ && foreign_->login) foreign_->login->note_life();
  const bool packed = compression_->packs();
  compression_->feed(bytes);
  if (!packed && compression_->packs()) pack_output();
  work();
}

void SocketConnection::pack_output() {
  stream_.pack_with([kept = compression_](std::string_view plain) { return kept->pack(plain); });
}

void SocketConnection::drained() {
  if (stream_.backlog() > 0) pinged_.reset();  // It is reading, and the ping may be far behind.
  if (clogged_ && stream_.backlog() < kReplyBacklogBytes) {
    clogged_ = false;
    working_.soon();
  }
  if (session_ != nullptr) session_->callback().pump();
}

void SocketConnection::write(const Frame& frame, SharedBytes content) {
  if (closed_) return;
  output_.clear();
  append_frame(output_, frame, content ? content->size : 0);
  stream_.send(output_);
  if (content) stream_.send_shared(std::move(content));
  if (output_.capacity() > 4 * kKiB) std::string{}.swap(output_);
  if (frame.type != Frame::Type::invocation) clogged_ = stream_.backlog() >= kReplyBacklogBytes;
}

bool SocketConnection::congested() const {
  return closed_ || stream_.backlog() >= kUpdateBacklogBytes;
}

void SocketConnection::close() {
  pinging_.cancel();
  calls_lifetime_.renew();
  if (!std::exchange(closed_, true)) stream_.close();
  if (session_ != nullptr) std::exchange(session_, nullptr)->lose_peer();
  end_foreign();
}

void SocketConnection::work() {
  try {
    pause_reading(!handle_frames());
  } catch (const BrokenStream& broken) {
    context_.dead_letters.warn(std::string{"closing a connection: "} + broken.what());
    close();
  }
}

bool SocketConnection::handle_frames() {
  for (std::size_t unpacked = 0; !closed_;) {
    if (const auto frame = reader_.peek(frame_limit())) {
      if (!may_start(*frame)) return false;
      reader_.pop();
      handle(*frame);
      short_of_memory_ = false;
      continue;
    }
    if (unpacked >= kTurnBytes) {
      working_.soon();
      return false;
    }
    const auto more = compression_->take();
    if (more.empty()) break;
    unpacked += more.size();
    reader_.feed(more);
    if (reader_.buffered() > kTurnBytes && stream_.hold_input(reader_.buffered())) {
      short_of_memory_ = true;
    }
  }
  if (reader_.buffered() <= kTurnBytes) stream_.hold_input(0);
  return true;
}

std::size_t SocketConnection::frame_limit() const {
  // An xmlBlaster node may send updates ahead of its answer to this node's login.
  if ((!admitted_ && !dialled()) || short_of_memory_) return kLoginFrameBytes;
  const auto& limits = context_.limits();
  // An update for which there can never be memory would come again for ever.
  const auto found = foreign_ ? std::min<std::size_t>(kMaxFoundBytes, limits.input_bytes / 2) : 0;
  return limits.message_bytes + kFrameMarginBytes + found;
}

bool SocketConnection::may_start(const Frame& frame) {
  if (frame.type != Frame::Type::invocation || frame.method.starts_with("update")) return true;
  if (frame.method == "ping") return !clogged_;
  const bool oneway = frame.method == "publishOneway";
  if (running_alone_ || (clogged_ && !oneway)) return false;
  if (!oneway && unanswered_ >= (frame.method == "publish" ? kMaxUnanswered : 1)) return false;

  if (context_.filter_time.used_up() && may_hold_filters(frame)) {
    if (!std::exchange(waits_for_filter_time_, true)) {
      context_.filter_time.wait(lifetime_.guard([this] {
        waits_for_filter_time_ = false;
        work();
      }));
    }
    return false;
  }

  auto* session = session_for(frame.secret);
  if (session_table_.ready() && (session == nullptr || !session->core().paused())) return true;
  if (!std::exchange(waits_for_core_, true)) {
    context_.when_unblocked(lifetime_.guard([this] {
      waits_for_core_ = false;
      working_.soon();
    }));
  }
  return false;
}

void SocketConnection::handle(const Frame& frame) {
  if (take_foreign(frame)) return;
  if (frame.type == Frame::Type::invocation) {
    if (may_hold_filters(frame)) return context_.filter_time.spend([&] { invoke(frame); });
    return invoke(frame);
  }
  if (session_ == nullptr || frame.method != "update") return;
  session_->touch();
  if (!session_->callback().take_answer(frame)) {
    session_->end(false, "its client failed to take an update");
  }
}

SocketCallPtr SocketConnection::begin_call(const Frame& frame, bool alone) {
  ++unanswered_;
  running_alone_ = running_alone_ || alone;
  auto send = [this, id = std::string{frame.id}, method = std::string{frame.method},
               secret = std::string{frame.secret}](Frame::Type type, std::string_view body) {
    const bool welcome = method == "connect" && type == Frame::Type::reply;
    write({type, id, method, welcome ? session_->secret() : secret, body}, nullptr);
  };
  return std::make_shared<SocketCall>(calls_lifetime_.watch(), std::move(send), [this, alone] {
    --unanswered_;
    running_alone_ = running_alone_ && !alone;
    if (paused_) working_.soon();
  });
}

void SocketConnection::start_updates() {
  session_->callback().attach(this);
  pinged_.reset();
  pinging_.cancel();
  const auto& callback = session_->options().callback;
  if (callback && callback->ping_interval > 0) {
    pinging_.after(std::max(Millis{callback->ping_interval}, kShortestPing));
  }
}

// Silence while the node itself is not reading is no fault of the client.
void SocketConnection::ping() {
  if (session_ == nullptr || !session_->options().callback) return;
  const auto& callback = *session_->options().callback;
  const auto now = context_.loop.now();
  if (paused_ && !clogged_) pinged_.reset();
  if (pinged_ && now - *pinged_ >= context_.broker.config().client_timeout) return close();
  pinging_.after(std::max(Millis{callback.ping_interval}, kShortestPing));
  if (pinged_) return;
  pinged_ = now;
  write({Frame::Type::invocation, "ping:" + std::to_string(++pings_), "ping", callback.secret,
         qos_unit("")},
        nullptr);
}

}  // namespace blaster::xmlblaster
