#pragma once

#include <fmt/core.h>

#include <array>
#include <functional>
#include <memory>
#include <string>

#include "broker/net/network.hpp"
#include "broker/net/websocket.hpp"
#include "broker/net/zlib.hpp"

namespace blaster {

struct LinkOptions {
  std::string peer;
  bool dialled = false;
  bool compress = false;  // Each direction is one zlib stream.
};

// The core's LinkTransport, as binary WebSocket messages on a connection whose handshake is over.
class LinkProtocol final : public Protocol, private LinkTransport {
 public:
  // `ended` is called when it is destroyed.
  LinkProtocol(Connection& connection, LinkOptions options, std::function<void()> ended)
      : connection_{connection},
        broker_{connection.network().broker()},
        peer_{std::move(options.peer)},
        socket_{connection, options.dialled ? WebSocket::Role::client : WebSocket::Role::server},
        ended_{std::move(ended)},
        report_{connection.network().loop(), [this] { report_bytes(); }} {
    if (options.compress) zlib_.emplace(ZlibStreams::Level::usual);
    connection.socket().limit_unsent();
    receiver_ = broker_.open_link(*this, peer_, options.dialled);
  }

  ~LinkProtocol() override {
    receiver_.reset();
    if (const auto& reason = socket_.close_reason(); !reason.empty()) {
      connection_.network().loop().log(Severity::debug,
                                       fmt::format("the link with {} closed: {}", peer_, reason));
    }
    ended_();
  }

  void receive(std::string_view& bytes) override {
    inflated_ = 0;
    while (!bytes.empty() && connection_.open() && inflated_ < kInflatedPerTurn) {
      auto step = zlib_ ? bytes.substr(0, kCompressedStep) : bytes;
      bytes.remove_prefix(step.size());
      bytes_in_ += step.size();
      while (const auto piece = socket_.read(step)) take(*piece);
    }
    report_.last();
  }

  void stirred() override { receiver_->receive({}); }
  bool awaits_drain() const override { return true; }
  void drained() override { receiver_->drained(); }
  void turn_away(const Error& reason) override { close(reason.message); }

 private:
  static constexpr std::size_t kLinkMessageBytes = 64 * kKiB - 1;
  // zlib expands at most a thousandfold, so taking it in steps bounds the work of a turn.
  static constexpr std::size_t kCompressedStep = 1 * kKiB;
  static constexpr std::size_t kInflatedPerTurn = 512 * kKiB;

  void take(const WebSocket::Piece& piece) {
    if (piece.opcode != WebSocket::Opcode::binary) {
      return socket_.close(WebSocket::Status::unsupported_data, "a link carries binary messages");
    }
    if (!zlib_) return receiver_->receive(piece.bytes);
    std::array<char, kLinkMessageBytes> space;
    for (auto packed = piece.bytes;;) {
      const auto plain = zlib_->inflate(packed, space);
      if (!plain) {
        return socket_.close(WebSocket::Status::protocol_error, "the zlib stream is damaged");
      }
      inflated_ += plain->size();
      if (!plain->empty() && connection_.open()) receiver_->receive(*plain);
      if (plain->size() < space.size()) return;
    }
  }

  void send(std::string_view bytes) override {
    if (!zlib_) return send_messages(bytes);
    std::string packed;
    zlib_->deflate(bytes, packed);
    send_messages(packed);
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
  std::optional<ZlibStreams> zlib_;
  std::function<void()> ended_;
  std::size_t inflated_ = 0;
  std::size_t bytes_in_ = 0;
  std::size_t bytes_out_ = 0;
  Timer report_;
  std::unique_ptr<LinkReceiver> receiver_;
};

}  // namespace blaster
