#include "broker/gateway/peer/link_protocol.hpp"

#define ZLIB_CONST
#include <fmt/core.h>
#include <zlib.h>

#include <array>
#include <new>

#include "broker/net/network.hpp"
#include "broker/net/websocket.hpp"

namespace blaster {
namespace {

constexpr std::size_t kLinkMessageBytes = 64 * kKiB - 1;
// zlib expands at most a thousandfold, so taking it in slices bounds the work of a turn.
constexpr std::size_t kCompressedSlice = 1 * kKiB;
constexpr std::size_t kInflatedPerTurn = 512 * kKiB;

// One zlib stream in each direction. Output is handed to a sink in pieces.
class Compression {
 public:
  Compression() {
    if (deflateInit(&out_, Z_DEFAULT_COMPRESSION) != Z_OK || inflateInit(&in_) != Z_OK) {
      throw std::bad_alloc{};
    }
  }
  ~Compression() {
    deflateEnd(&out_);
    inflateEnd(&in_);
  }
  Compression(const Compression&) = delete;
  Compression& operator=(const Compression&) = delete;

  void pack(std::string_view bytes, auto&& sink) { pump(out_, deflate, bytes, sink); }
  bool unpack(std::string_view bytes, auto&& sink) { return pump(in_, inflate, bytes, sink); }

 private:
  static bool pump(z_stream& stream, auto step, std::string_view bytes, auto&& sink) {
    std::array<char, kLinkMessageBytes> piece;
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = static_cast<uInt>(bytes.size());
    do {
      stream.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream.avail_out = piece.size();
      const auto outcome = step(&stream, Z_SYNC_FLUSH);
      if (outcome != Z_OK && outcome != Z_BUF_ERROR) return false;
      sink(std::string_view{piece.data(), piece.size() - stream.avail_out});
    } while (stream.avail_out == 0);
    return true;
  }

  z_stream out_{};
  z_stream in_{};
};

class LinkProtocol final : public Protocol, private LinkTransport {
 public:
  LinkProtocol(Connection& connection, LinkOptions options, std::function<void()> ended)
      : connection_{connection},
        broker_{connection.network().broker()},
        peer_{std::move(options.peer)},
        socket_{connection, options.dialled ? WebSocket::Role::client : WebSocket::Role::server},
        compression_{options.compress ? std::make_unique<Compression>() : nullptr},
        ended_{std::move(ended)},
        report_{connection.network().loop(), [this] { report_bytes(); }} {
    connection.socket().limit_unsent();
    end_ = broker_.open_link(*this, peer_, options.dialled);
  }

  ~LinkProtocol() override {
    end_.reset();
    if (const auto& reason = socket_.close_reason(); !reason.empty()) {
      connection_.network().loop().log(Severity::debug,
                                       fmt::format("the link with {} closed: {}", peer_, reason));
    }
    ended_();
  }

  void receive(std::string_view& bytes) override {
    inflated_ = 0;
    while (!bytes.empty() && connection_.open() && inflated_ < kInflatedPerTurn) {
      auto slice = compression_ ? bytes.substr(0, kCompressedSlice) : bytes;
      bytes.remove_prefix(slice.size());
      bytes_in_ += slice.size();
      while (const auto piece = socket_.read(slice)) take(*piece);
    }
    report_.last();
  }

  bool awaits_drain() const override { return true; }
  void drained() override { end_->drained(); }
  void turn_away(const Error& reason) override { close(reason.message); }

 private:
  void take(const WebSocket::Piece& piece) {
    if (piece.opcode != WebSocket::Opcode::binary) {
      return socket_.close(WebSocket::Status::unsupported_data, "a link carries binary messages");
    }
    if (!compression_) return end_->receive(piece.bytes);
    const bool sound = compression_->unpack(piece.bytes, [this](std::string_view plain) {
      inflated_ += plain.size();
      if (!plain.empty() && connection_.open()) end_->receive(plain);
    });
    if (!sound) socket_.close(WebSocket::Status::protocol_error, "the zlib stream is damaged");
  }

  void send(std::string_view bytes) override {
    if (!compression_) return send_messages(bytes);
    compression_->pack(bytes, [this](std::string_view packed) { send_messages(packed); });
  }

  void send_messages(std::string_view bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += kLinkMessageBytes) {
      bytes_out_ += socket_.send(WebSocket::Opcode::binary, bytes.substr(at, kLinkMessageBytes));
    }
    report_.last();
  }

  std::size_t backlog() const override { return connection_.backlog(); }
  void close(std::string_view reason) override {
    socket_.close(WebSocket::Status::going_away, reason);
  }

  void report_bytes() {
    broker_.count_link_bytes(peer_, std::exchange(bytes_in_, 0), std::exchange(bytes_out_, 0));
  }

  Connection& connection_;
  Broker& broker_;
  std::string peer_;
  WebSocket socket_;
  std::unique_ptr<Compression> compression_;
  std::function<void()> ended_;
  std::size_t inflated_ = 0;
  std::size_t bytes_in_ = 0;
  std::size_t bytes_out_ = 0;
  Timer report_;
  std::unique_ptr<LinkReceiver> end_;
};

}  // namespace

std::unique_ptr<Protocol> carry_link(Connection& connection, LinkOptions options,
                                     std::function<void()> ended) {
  return std::make_unique<LinkProtocol>(connection, std::move(options), std::move(ended));
}

}  // namespace blaster
