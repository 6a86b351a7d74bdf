#include "broker/gateway/xmlblaster/frame.hpp"

#include <algorithm>

#include "broker/base/names.hpp"
#include "config/text.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kLengthBytes = 10;
constexpr std::size_t kFlagBytes = 6;
constexpr std::size_t kMaxHeadBytes = 4 * kKiB;
constexpr std::size_t kIdleBufferBytes = 4 * kKiB;

std::size_t read_size(std::string_view digits) {
  if (const auto size = text::number<std::size_t>(digits)) return *size;
  throw BrokenStream{"a length is not a number"};
}

std::string_view take_text(std::string_view& rest) { return take_until(rest, '\0'); }

void append_text(std::string& out, std::string_view text) { out.append(text).push_back('\0'); }

// `bytes` is what follows the length.
Frame read_frame(std::string_view bytes) {
  if (bytes.empty()) return {.type = Frame::Type::invocation, .method = "ping"};
  if (bytes.size() < kFlagBytes || bytes[0] != '\0' || bytes[1] != '\0' || bytes[5] != '1' ||
      std::string_view{"IRE"}.find(bytes[2]) == std::string_view::npos) {
    throw BrokenStream{"a frame's flags, type or version are unknown"};
  }
  Frame frame{.type = static_cast<Frame::Type>(bytes[2])};
  auto rest = bytes.substr(kFlagBytes);
  frame.id = take_text(rest);
  frame.method = take_text(rest);
  frame.secret = take_text(rest);
  take_text(rest);  // The body's size, which only the C client fills in.
  if (bytes.size() - rest.size() >= kMaxHeadBytes) throw BrokenStream{"a frame's head is too long"};
  frame.body = rest;
  return frame;
}

}  // namespace

MsgUnit take_unit(std::string_view& body) {
  MsgUnit unit;
  unit.qos = take_text(body);
  unit.key = take_text(body);
  const auto digits = take_text(body);
  const auto size = digits.empty() ? 0 : read_size(digits);
  if (size > body.size()) throw BrokenStream{"a message's content runs past the end of its frame"};
  unit.content = body.substr(0, size);
  body.remove_prefix(size);
  return unit;
}

void append_unit_head(std::string& body, std::string_view qos, std::string_view key,
                      std::size_t content_bytes) {
  append_text(body, qos);
  append_text(body, key);
  append_text(body, std::to_string(content_bytes));
}

void append_unit(std::string& body, const MsgUnit& unit) {
  append_unit_head(body, unit.qos, unit.key, unit.content.size());
  body.append(unit.content);
}

std::string qos_unit(std::string_view qos) {
  std::string body;
  append_unit(body, {.qos = qos});
  return body;
}

// The C client reads the qos and key, and the Java client the content.
std::string exception_unit(const XmlBlasterError& refusal) {
  const std::string_view message = refusal.what();
  const std::initializer_list<std::string_view> fields = {
      refusal.code(), "", "blasterd", "en", message, "", "", "", "", "", "true"};
  std::string content;
  for (const auto field : fields) append_text(content, field);
  std::string body;
  append_unit(body, {refusal.code(), message, content});
  return body;
}

void append_frame(std::string& out, const Frame& frame, std::size_t following) {
  const auto start = out.size();
  out.append(kLengthBytes, ' ');
  out.append({'\0', '\0', static_cast<char>(frame.type), '\0', '\0', '1'});
  for (const auto field : {frame.id, frame.method, frame.secret, std::string_view{}}) {
    append_text(out, field);
  }
  out.append(frame.body);
  const auto length = std::to_string(out.size() - start + following);
  length.copy(&out[start + kLengthBytes - length.size()], length.size());
}

void FrameReader::feed(std::string_view bytes) {
  const auto skipped = std::min(to_skip_, bytes.size());
  to_skip_ -= skipped;
  buffer_.erase(0, std::exchange(start_, 0));
  buffer_.append(bytes.substr(skipped));
}

std::optional<Frame> FrameReader::peek(std::size_t limit) {
  const auto rest = std::string_view{buffer_}.substr(start_);
  if (rest.empty() && buffer_.capacity() > kIdleBufferBytes) {
    std::string{}.swap(buffer_);
    start_ = 0;
  }
  if (rest.size() < kLengthBytes) return std::nullopt;
  peeked_ = read_size(text::trim(rest.substr(0, kLengthBytes)));
  if (peeked_ < kLengthBytes) throw BrokenStream{"a frame is shorter than its own length field"};

  const bool oversized = peeked_ > limit;
  const auto needed = oversized ? std::min(peeked_, kLengthBytes + kMaxHeadBytes) : peeked_;
  if (rest.size() < needed) return std::nullopt;
  auto frame = read_frame(rest.substr(kLengthBytes, needed - kLengthBytes));
  if (oversized) {
    frame.body = {};
    frame.oversized = true;
  }
  return frame;
}

void FrameReader::pop() {
  const auto here = std::min(peeked_, buffered());
  start_ += here;
  to_skip_ = peeked_ - here;
}

}  // namespace blaster::xmlblaster
