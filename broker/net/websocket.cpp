#include "broker/net/websocket.hpp"

#include <bit>
#include <charconv>

#include "broker/net/network.hpp"
#include "client/wire/text.hpp"

namespace blaster {
namespace {

using Opcode = WebSocket::Opcode;

constexpr unsigned kFinalBit = 0x80;
constexpr unsigned kReservedBits = 0x70;
constexpr unsigned kOpcodeBits = 0x0f;
constexpr unsigned kMaskBit = 0x80;
constexpr unsigned kLengthBits = 0x7f;
constexpr std::size_t kLongestShort = 125;  // Also the most that a control frame holds.
constexpr std::size_t kLongestMedium = 0xffff;
constexpr unsigned kMediumMark = 126;
constexpr unsigned kLongMark = 127;
constexpr std::size_t kMaskBytes = 4;
constexpr std::size_t kMaxUnreadPongs = 1000;

bool is_control(Opcode opcode) { return opcode >= Opcode::close; }

std::size_t length_bytes(unsigned mark) {
  if (mark < kMediumMark) return 0;
  return mark == kMediumMark ? 2 : 8;
}

std::size_t head_bytes(unsigned second) {
  return 2 + length_bytes(second & kLengthBits) + ((second & kMaskBit) != 0 ? kMaskBytes : 0);
}

Opcode opcode_in(const unsigned char* head) { return static_cast<Opcode>(head[0] & kOpcodeBits); }

std::uint64_t size_in(const unsigned char* head) {
  const unsigned mark = head[1] & kLengthBits;
  const auto extra = length_bytes(mark);
  std::uint64_t size = extra == 0 ? mark : 0;
  for (std::size_t byte = 0; byte < extra; ++byte) size = size << 8 | head[2 + byte];
  return size;
}

unsigned length_mark(std::size_t size) {
  if (size <= kLongestShort) return static_cast<unsigned>(size);
  return size <= kLongestMedium ? kMediumMark : kLongMark;
}

char* put_length(char* at, std::size_t size, unsigned mask_bit) {
  const auto mark = length_mark(size);
  *at++ = static_cast<char>(mask_bit | mark);
  for (auto byte = length_bytes(mark); byte-- > 0;) *at++ = static_cast<char>(size >> (8 * byte));
  return at;
}

char* put_head(char* at, Opcode opcode, std::size_t size, unsigned mask_bit) {
  *at = static_cast<char>(kFinalBit | static_cast<unsigned>(opcode));
  return put_length(at + 1, size, mask_bit);
}

// Appends a frame whose head is written, but for any mask. Returns where the rest of it goes.
char* append_frame(ByteBuffer& out, Opcode opcode, std::size_t size, unsigned mask_bit) {
  auto* at = out.extend(head_bytes(mask_bit | length_mark(size)) + size);
  return put_head(at, opcode, size, mask_bit);
}

// Copies with the mask, whose bytes are in wire order in memory. Returns it as the next byte needs
// it.
std::uint32_t copy_masked(std::string_view from, char* to, std::uint32_t mask) {
  using Vector = std::uint32_t __attribute__((vector_size(16)));
  const auto mask_at = [mask](std::size_t at) {
    const auto bits = static_cast<int>(at % kMaskBytes * 8);
    return std::endian::native == std::endian::little ? std::rotr(mask, bits)
                                                      : std::rotl(mask, bits);
  };
  const auto copy = [&](std::size_t at, auto unit, auto key) {
    std::memcpy(&unit, from.data() + at, sizeof unit);
    unit ^= key;
    std::memcpy(to + at, &unit, sizeof unit);
  };
  if (from.size() < sizeof(Vector)) {
    for (std::size_t at = 0; at < from.size(); ++at) {
      copy(at, char{}, std::bit_cast<std::array<char, kMaskBytes>>(mask_at(at))[0]);
    }
  } else {
    const auto last = from.size() - sizeof(Vector);  // It overlaps the one before.
#pragma GCC unroll 4
    for (std::size_t at = 0; at < last; at += sizeof(Vector)) copy(at, Vector{}, mask);
    copy(last, Vector{}, mask_at(last));
  }
  return mask_at(from.size());
}

bool may_be_sent(unsigned status) {
  return (status >= 1000 && status <= 1003) || (status >= 1007 && status <= 1014) ||
         (status >= 3000 && status <= 4999);
}

}  // namespace

[[gnu::flatten]] std::optional<WebSocket::Piece> WebSocket::read(std::string_view& bytes) {
  while (connection_.open() && (in_frame_ || read_head(bytes))) {
    if (bytes.empty() && remaining_ > 0) break;
    const auto payload = read_payload(bytes);
    in_frame_ = remaining_ > 0;
    if (is_control(frame_opcode_)) {
      control_.append(payload);
      if (!in_frame_) answer_control();
      continue;
    }
    const Piece piece{message_opcode_, payload, !message_begun_, final_ && !in_frame_, remaining_};
    message_begun_ = !piece.last;
    if (piece.last) message_opcode_ = Opcode::more;
    return piece;
  }
  return std::nullopt;
}

bool WebSocket::at_control_frame(std::string_view bytes) const {
  if (in_frame_) return is_control(frame_opcode_);
  if (head_size_ > 0) return is_control(opcode_in(head_.data()));
  return !bytes.empty() &&
         is_control(opcode_in(reinterpret_cast<const unsigned char*>(bytes.data())));
}

bool WebSocket::read_head(std::string_view& bytes) {
  if (head_size_ == 0 && bytes.size() >= kLongestHead) {
    const auto* head = reinterpret_cast<const unsigned char*>(bytes.data());
    bytes.remove_prefix(head_bytes(head[1]));
    return begin_frame(head);
  }
  while (head_size_ < 2 || head_size_ < head_bytes(head_[1])) {
    if (bytes.empty()) return false;
    head_[head_size_++] = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
  }
  head_size_ = 0;
  return begin_frame(head_.data());
}

const char* WebSocket::breach_in(const unsigned char* head) const {
  const auto opcode = opcode_in(head);
  const auto size = size_in(head);
  if ((head[0] & kReservedBits) != 0) return "a reserved bit is set";
  if (((head[1] & kMaskBit) != 0) != (role_ == Role::server)) {
    return "clients, and only they, mask their frames";
  }
  if (length_mark(size) != (head[1] & kLengthBits) || size >> 63 != 0)
    return "a length is malformed";
  if (opcode > Opcode::pong || (opcode > Opcode::binary && !is_control(opcode))) {
    return "unknown opcode";
  }
  if (is_control(opcode)) {
    const bool sound = (head[0] & kFinalBit) != 0 && size <= kLongestShort;
    return sound ? nullptr : "a control frame is fragmented or too long";
  }
  const bool in_order = (opcode == Opcode::more) != (message_opcode_ == Opcode::more);
  return in_order ? nullptr : "fragments are out of order";
}

bool WebSocket::begin_frame(const unsigned char* head) {
  if (const auto* breach = breach_in(head)) {
    close(Status::protocol_error, breach);
    return false;
  }
  frame_opcode_ = opcode_in(head);
  if (is_control(frame_opcode_)) {
    control_.clear();
  } else if (frame_opcode_ != Opcode::more) {
    message_opcode_ = frame_opcode_;
  }
  if (role_ == Role::server)
    std::memcpy(&mask_, head + head_bytes(head[1]) - kMaskBytes, kMaskBytes);
  final_ = (head[0] & kFinalBit) != 0;
  remaining_ = size_in(head);
  in_frame_ = true;
  return true;
}

std::string_view WebSocket::read_payload(std::string_view& bytes) {
  const auto payload = bytes.substr(0, std::min<std::uint64_t>(remaining_, Buffers::kReadBytes));
  bytes.remove_prefix(payload.size());
  remaining_ -= payload.size();
  if (role_ == Role::client) return payload;
  auto* unmasked = connection_.network().buffers().unmasked.data();
  mask_ = copy_masked(payload, unmasked, mask_);
  return {unmasked, payload.size()};
}

std::uint32_t WebSocket::ping() {
  send(Opcode::ping, std::to_string(++last_ping_));
  return last_ping_;
}

[[gnu::cold, gnu::noinline]] void WebSocket::answer_control() {
  if (frame_opcode_ == Opcode::close) return answer_close();
  if (frame_opcode_ == Opcode::pong) {
    std::from_chars(control_.data(), control_.data() + control_.size(), last_pong_);
    return;
  }
  // Pongs must not pile up for a peer that pings and never reads.
  if (connection_.backlog() < Buffers::kReadBytes) unread_pongs_ = 0;
  if (++unread_pongs_ <= kMaxUnreadPongs) send(Opcode::pong, control_);
}

void WebSocket::answer_close() {
  if (control_.empty()) return close(Status::normal, {});
  const auto byte = [this](std::size_t at) { return static_cast<unsigned char>(control_[at]); };
  const unsigned status = control_.size() < 2 ? 0 : byte(0) * 256U + byte(1);
  if (!may_be_sent(status)) return close(Status::protocol_error, "invalid close status");
  const auto reason = control_.substr(2);
  if (!is_utf8(reason)) return close(Status::invalid_text, "the close reason is not UTF-8");
  close(static_cast<Status>(status), {});
  close_reason_ = reason;
}

[[gnu::cold, gnu::noinline]] void WebSocket::close(Status status, std::string_view reason) {
  if (!connection_.open()) return;
  close_reason_ = reason;
  const auto code = static_cast<unsigned>(status);
  reason = reason.substr(0, kLongestShort - 2);
  while (!is_utf8(reason)) reason.remove_suffix(1);
  std::string payload{static_cast<char>(code >> 8), static_cast<char>(code)};
  send(Opcode::close, payload.append(reason));
  connection_.close();
}

std::size_t WebSocket::send(Opcode opcode, std::string_view payload) {
  if (role_ == Role::server) {
    put_text(start(opcode, payload.size()), payload);
    return head_bytes(length_mark(payload.size())) + payload.size();
  }
  const auto mask = static_cast<std::uint32_t>(connection_.network().loop().random());
  auto* at = append_frame(connection_.output(), opcode, payload.size(), kMaskBit);
  std::memcpy(at, &mask, kMaskBytes);
  copy_masked(payload, at + kMaskBytes, mask);
  return head_bytes(kMaskBit | length_mark(payload.size())) + payload.size();
}

char* WebSocket::start(Opcode opcode, std::size_t size) {
  joinable_size_ = 0;
  return append_frame(connection_.output(), opcode, size, 0);
}

void WebSocket::start_large(Opcode opcode, std::size_t size) {
  joinable_size_ = 0;
  put_head(connection_.output().extend(head_bytes(length_mark(size))), opcode, size, 0);
}

std::string WebSocket::head(Opcode opcode, std::size_t size) {
  std::string head(head_bytes(length_mark(size)), '\0');
  put_head(head.data(), opcode, size, 0);
  return head;
}

char* WebSocket::join(Opcode opcode, std::size_t size, std::size_t longest) {
  auto& out = connection_.output();
  const bool text = opcode == Opcode::text;
  const auto joined = joinable_size_ + (text ? 1 : 0) + size;
  if (joinable_size_ == 0 || joinable_epoch_ != connection_.epoch() || joined > longest ||
      opcode_in(reinterpret_cast<const unsigned char*>(out.data() + joinable_at_)) != opcode) {
    joinable_epoch_ = connection_.epoch();
    joinable_at_ = out.size();
    joinable_size_ = size;
    return append_frame(out, opcode, size, 0);
  }
  if (joined > kLongestShort && joinable_size_ <= kLongestShort) {
    auto* payload = out.extend(2) - joinable_size_;
    std::memmove(payload + 2, payload, joinable_size_);
  }
  put_length(out.data() + joinable_at_ + 1, joined, 0);
  joinable_size_ = joined;
  if (text) out.append("\n");
  return out.extend(size);
}

}  // namespace blaster
