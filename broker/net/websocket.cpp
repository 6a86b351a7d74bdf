#include "broker/net/websocket.hpp"

#include <algorithm>
#include <cstring>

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

void append_frame_head(std::string& out, Opcode opcode, std::size_t size, unsigned mask_bit) {
  const auto mark = length_mark(size);
  out.push_back(static_cast<char>(kFinalBit | static_cast<unsigned>(opcode)));
  out.push_back(static_cast<char>(mask_bit | mark));
  for (auto byte = length_bytes(mark); byte-- > 0;) {
    out.push_back(static_cast<char>(size >> (8 * byte)));
  }
}

// Copies with the mask, whose bytes are in wire order in memory. Returns it as the next byte needs
// it.
std::uint32_t copy_masked(std::string_view from, char* to, std::uint32_t mask) {
  using Block = std::uint32_t __attribute__((vector_size(16)));
  const Block wide{mask, mask, mask, mask};
  std::size_t at = 0;
  for (Block block{}; at + sizeof block <= from.size(); at += sizeof block) {
    std::memcpy(&block, from.data() + at, sizeof block);
    block ^= wide;
    std::memcpy(to + at, &block, sizeof block);
  }
  std::array<char, sizeof wide> key{};
  std::memcpy(key.data(), &wide, sizeof wide);
  for (; at < from.size(); ++at) to[at] = static_cast<char>(from[at] ^ key[at % key.size()]);
  std::memcpy(&mask, key.data() + from.size() % kMaskBytes, kMaskBytes);
  return mask;
}

bool may_be_sent(unsigned status) {
  return (status >= 1000 && status <= 1003) || (status >= 1007 && status <= 1014) ||
         (status >= 3000 && status <= 4999);
}

}  // namespace

std::optional<WebSocket::Piece> WebSocket::read(std::string_view& bytes) {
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

bool WebSocket::starts_data(std::string_view bytes) const {
  if (in_frame_ || bytes.size() < kLongestHead) return false;
  const auto* head = reinterpret_cast<const unsigned char*>(bytes.data());
  return !is_control(opcode_in(head)) && breach_in(head) == nullptr;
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

void WebSocket::answer_control() {
  if (frame_opcode_ == Opcode::close) return answer_close();
  if (frame_opcode_ != Opcode::ping) return;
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

void WebSocket::close(Status status, std::string_view reason) {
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
    start(opcode, payload.size()).append(payload);
    return head_bytes(length_mark(payload.size())) + payload.size();
  }
  const auto mask = static_cast<std::uint32_t>(connection_.network().loop().random());
  auto& out = connection_.output();
  append_frame_head(out, opcode, payload.size(), kMaskBit);
  const auto at = out.size();
  out.resize(at + kMaskBytes + payload.size());
  std::memcpy(&out[at], &mask, kMaskBytes);
  copy_masked(payload, &out[at + kMaskBytes], mask);
  return head_bytes(kMaskBit | length_mark(payload.size())) + payload.size();
}

std::string& WebSocket::start(Opcode opcode, std::size_t size) {
  joinable_size_ = 0;
  auto& out = connection_.output();
  append_frame_head(out, opcode, size, 0);
  return out;
}

std::string& WebSocket::join(Opcode opcode, std::size_t size) {
  auto& out = connection_.output();
  const bool text = opcode == Opcode::text;
  const auto joined = joinable_size_ + (text ? 1 : 0) + size;
  if (joinable_size_ == 0 || joinable_epoch_ != connection_.epoch() || joined > kLongestMedium) {
    joinable_epoch_ = connection_.epoch();
    joinable_at_ = out.size();
    joinable_size_ = size;
    append_frame_head(out, opcode, size, 0);
    return out;
  }
  out[joinable_at_ + 1] = static_cast<char>(length_mark(joined));
  if (joined > kLongestShort) {
    if (joinable_size_ <= kLongestShort) out.insert(joinable_at_ + 2, 2, '\0');
    out[joinable_at_ + 2] = static_cast<char>(joined >> 8);
    out[joinable_at_ + 3] = static_cast<char>(joined);
  }
  joinable_size_ = joined;
  if (text) out.push_back('\n');
  return out;
}

}  // namespace blaster
