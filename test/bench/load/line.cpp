#include "test/bench/load/line.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <system_error>

namespace blaster::bench {
namespace {

enum Opcode : unsigned { kText = 1, kBinary = 2, kClose = 8, kPing = 9, kPong = 10 };

constexpr std::uint64_t kMask = 0x5ac3'1e77'5ac3'1e77;  // The four-byte key, twice.
constexpr std::size_t kReadBytes = std::size_t{256} * 1024;

void require(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error{errno, std::generic_category(), what};
}

void append_big_endian(std::string& out, std::uint64_t value, int bytes) {
  while (bytes-- > 0) out += static_cast<char>(value >> (8 * bytes));
}

void mask(std::span<char> bytes) {
  std::size_t at = 0;
  for (std::uint64_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, &bytes[at], sizeof word);
    word ^= kMask;
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  const auto* key = reinterpret_cast<const char*>(&kMask);
  for (; at < bytes.size(); ++at) bytes[at] = static_cast<char>(bytes[at] ^ key[at % 4]);
}

// What a call on a socket or on OpenSSL has moved: nothing if it would have had to wait.
std::size_t moved(long result, SSL* tls) {
  if (result > 0) return static_cast<std::size_t>(result);
  const bool wait = tls ? SSL_want_read(tls) || SSL_want_write(tls) : result < 0 && errno == EAGAIN;
  if (!wait) throw std::runtime_error{"the server ended the connection"};
  return 0;
}

}  // namespace

Line::Line(std::size_t port, const std::string& ca, Framing framing, std::string_view subprotocol)
    : descriptor_{::socket(AF_INET, SOCK_STREAM, 0)}, framing_{framing} {
  require(descriptor_ >= 0, "socket");
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(static_cast<std::uint16_t>(port)),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  require(::connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
          "connect");
  const int on = 1;
  require(::setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "setsockopt");
  if (!ca.empty()) start_tls(ca);
  if (framing != Framing::none) upgrade(subprotocol);
  require(::fcntl(descriptor_, F_SETFL, O_NONBLOCK) == 0, "fcntl");
}

Line::~Line() {
  SSL_free(tls_);
  ::close(descriptor_);
}

void Line::start_tls(const std::string& ca) {
  auto* context = SSL_CTX_new(TLS_client_method());
  SSL_CTX_load_verify_file(context, ca.c_str());
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, kReadBytes);
  tls_ = SSL_new(context);
  SSL_CTX_free(context);
  SSL_set_fd(tls_, descriptor_);
  if (SSL_connect(tls_) != 1) throw std::runtime_error{"the TLS handshake failed"};
}

void Line::upgrade(std::string_view subprotocol) {
  out_ =
      "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
      "Sec-WebSocket-Key: AAECAwQFBgcICQoLDA0ODw==\r\nSec-WebSocket-Version: 13\r\n";
  if (!subprotocol.empty()) out_.append("Sec-WebSocket-Protocol: ").append(subprotocol) += "\r\n";
  out_ += "\r\n";
  flush();
  // Byte by byte, because frames may follow at once.
  std::string response;
  for (char byte = 0; !response.ends_with("\r\n\r\n");) {
    if (read_some({&byte, 1}) == 1) response += byte;
  }
  if (!response.starts_with("HTTP/1.1 101")) throw std::runtime_error{"no upgrade: " + response};
}

void Line::append_frame(unsigned opcode, std::string_view body) {
  out_ += static_cast<char>(0x80 | opcode);
  const int length_bytes = body.size() < 126 ? 0 : body.size() < 65536 ? 2 : 8;
  out_ += static_cast<char>(0x80 | (length_bytes == 0   ? body.size()
                                    : length_bytes == 2 ? 126
                                                        : 127));
  append_big_endian(out_, body.size(), length_bytes);
  out_.append(reinterpret_cast<const char*>(&kMask), 4).append(body);
  mask(std::span{out_}.last(body.size()));
}

void Line::end_frame() {
  if (frame_.empty()) return;
  if (framing_ == Framing::none) {
    out_ += frame_;
  } else {
    append_frame(framing_ == Framing::text ? kText : kBinary, frame_);
  }
  frame_.clear();
}

void Line::flush() {
  end_frame();
  if (!blocked()) return;
  const auto rest = std::string_view{out_}.substr(written_);
  written_ += moved(tls_ ? SSL_write(tls_, rest.data(), static_cast<int>(rest.size()))
                         : ::send(descriptor_, rest.data(), rest.size(), 0),
                    tls_);
  if (blocked()) return;
  out_.clear();
  written_ = 0;
}

std::size_t Line::read_some(std::span<char> space) {
  return moved(tls_ ? SSL_read(tls_, space.data(), static_cast<int>(space.size()))
                    : ::recv(descriptor_, space.data(), space.size(), 0),
               tls_);
}

void Line::receive() {
  static std::array<char, kReadBytes> buffer;  // One for all lines, so that it stays in the cache.
  for (bool more = true; more;) {
    const auto kept = cut_head_.copy(buffer.data(), cut_head_.size());
    const auto got = read_some(std::span{buffer}.subspan(kept));
    std::string_view bytes{buffer.data(), kept + got};
    if (framing_ == Framing::none) {
      feed(bytes, true);
    } else {
      unframe(bytes);
      cut_head_ = bytes;
    }
    more = got > 0 && tls_ && SSL_has_pending(tls_) == 1;
  }
}

void Line::unframe(std::string_view& bytes) {
  while (!bytes.empty()) {
    if (frame_rest_ == 0 && !take_head(bytes)) return;
    const auto piece = bytes.substr(0, frame_rest_);
    bytes.remove_prefix(piece.size());
    frame_rest_ -= piece.size();
    if (piece.empty()) continue;
    feed(piece, frame_rest_ == 0 && final_frame_);
  }
}

// Takes a data frame's head, or a whole control frame. False if it has not all come.
bool Line::take_head(std::string_view& bytes) {
  if (bytes.size() < 2) return false;
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(bytes[at]); };
  std::size_t length = byte(1);
  const std::size_t head = length < 126 ? 2 : length == 126 ? 4 : 10;
  if (bytes.size() < head) return false;
  if (head > 2) length = 0;
  for (std::size_t at = 2; at < head; ++at) length = length << 8 | byte(at);
  const auto opcode = byte(0) & 0x0fU;
  if (opcode < kClose) {
    final_frame_ = byte(0) >= 0x80;
    frame_rest_ = length;
    bytes.remove_prefix(head);
    return true;
  }
  if (bytes.size() < head + length) return false;
  const auto body = bytes.substr(head, length);
  if (opcode == kClose) throw std::runtime_error{"the server closed: " + std::string{body}};
  if (opcode == kPing) append_frame(kPong, body);
  bytes.remove_prefix(head + length);
  return true;
}

void Line::feed(std::string_view piece, bool whole) {
  if (framing_ != Framing::text) {
    complete_unit(piece);
  } else if (!whole || !unparsed_.empty()) {
    unparsed_ += piece;
    if (!whole) return;
    std::string_view message = unparsed_;
    parse(message);
    return unparsed_.clear();
  }
  parse(piece);
  unparsed_ += piece;
}

// Copies little more of `piece` than the unit that was cut short needs. Either that is then parsed,
// or all of `piece` has gone.
void Line::complete_unit(std::string_view& piece) {
  constexpr std::size_t kLeastStep = 256;
  while (!unparsed_.empty() && !piece.empty()) {
    const auto step = piece.substr(0, std::max(kLeastStep, unparsed_.size()));
    std::string_view rest = unparsed_.append(step);
    parse(rest);
    const auto given_back = rest.size() <= step.size() ? rest.size() : 0;
    piece.remove_prefix(step.size() - given_back);
    unparsed_.erase(0, unparsed_.size() - rest.size() + given_back);
  }
}

}  // namespace blaster::bench
