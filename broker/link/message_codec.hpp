#pragma once

// Messages on a link. Each is written as its difference from the one before: a varint of flags, the
// parts that are not as expected, and the payload. Envelopes, topics and extras are sent once and
// then named by a slot. An encoder and its decoder must therefore see the same frames in one order.

#include <absl/container/btree_map.h>

#include <array>
#include <deque>

#include "broker/base/string_map.hpp"
#include "broker/log/slice.hpp"

namespace blaster {

// About 140 years, which is more than any `ttl`.
constexpr std::int64_t kMaxWaitedMillis = std::int64_t{1} << 42;

// Texts that both ends of a link remember by a slot's number. A new one replaces the oldest.
class Dictionary {
 public:
  explicit Dictionary(std::size_t slots) : capacity_{slots} {}

  std::string_view current() const { return current_; }
  // These make a text the current one. take() returns whether it was spelled out.
  void put(ByteBuffer& out, std::string_view text);
  bool take(binary::Input& input);

 private:
  std::size_t capacity_;
  std::deque<std::string> texts_;
  StringMap<std::size_t, std::string_view> slots_;  // Only the sender needs it.
  std::size_t next_ = 0;
  std::string_view current_;
};

// What the two ends remember.
class MessageHistory {
 public:
  // The text that the messages of the last frame had, which is the same at both ends.
  std::size_t frame_bytes() const { return frame_bytes_; }

 protected:
  void move_past(std::uint32_t count);

  std::array<EnvelopePtr, 64> envelopes_;
  Dictionary topics_{4096};
  Dictionary extras_{64};
  std::string dedupe_;  // The last key. A producer's next differs only in its last digits.
  Slice next_;          // Without a block: what the next slice is expected to have.
  Body last_;           // Its priority and form.
  std::size_t frame_bytes_ = 0;
};

class MessageEncoder : public MessageHistory {
 public:
  // Takes messages off the front, and returns a frame's body that is good until the next call.
  // Unless the link is `fast`, bytes cost more than time: payloads lose their escapes, and frames
  // stay small, since nothing of a frame takes effect until all of it has crossed.
  std::string_view encode(Slice& slice, bool fast);
  // Only what is outside the block.
  std::string_view encode_head(const Slice& slice);

 private:
  std::uint64_t head_parts(const Slice& slice) const;
  void put_head(const Slice& slice, std::uint64_t parts);
  void put_envelope(std::string& out, const EnvelopePtr& envelope);
  void put_body(const Body& body, std::uint64_t parts);

  ByteBuffer out_;
  ByteBuffer unescaped_;
  std::size_t next_envelope_ = 0;
};

// Its calls take the rest of the input, and throw binary::Malformed.
class MessageDecoder : public MessageHistory {
 public:
  Slice decode(binary::Input input);
  Slice decode_head(binary::Input input, const Slice& bodies);

 private:
  void take_head(binary::Input& input, std::uint64_t parts);
  Body take_body(binary::Input& input, std::uint64_t parts);
  std::string_view take_dedupe(binary::Input& input);
  Slice with_head(const Slice& bodies);

  BlockBuilder builder_;
};

// The last messages sent down a link, which both ends know. A message that several interests match
// crosses once, and so does a dirty read that is later committed.
template <class Frame>
class RecentFrames {
 protected:
  void push(Frame frame, std::size_t bytes, auto&& forget) {
    recent_.emplace_back(std::move(frame), bytes);
    bytes_ += bytes;
    for (; recent_.size() > 1 && (recent_.size() > 2048 || bytes_ > 2 * kMiB);
         recent_.pop_front()) {
      bytes_ -= recent_.front().second;
      forget(recent_.front().first);
    }
  }

  std::deque<std::pair<Frame, std::size_t>> recent_;

 private:
  std::size_t bytes_ = 0;
};

// A committed message by its block and its place there; a dirty read by its write id.
struct SentKey {
  bool dirty = false;
  std::uint64_t source = 0;
  std::uint64_t number = 0;

  bool has_source_of(const SentKey& other) const {
    return dirty == other.dirty && source == other.source;
  }
  auto operator<=>(const SentKey&) const = default;
};

class DeliveryEncoder : RecentFrames<SentKey> {
 public:
  // Appends a frame's body, as MessageEncoder::encode makes it.
  void encode(std::string& out, Slice& slice, bool fast);
  // Whether the first message would cross as a repeat, without its payload.
  bool has_sent(const Slice& slice) const { return find_repeat(slice).count > 0; }

 private:
  struct Sent {
    std::uint64_t frame = 0;
    std::uint32_t count = 0;
  };

  // The part of a recent frame that the slice begins with; without a count if there is none.
  struct Repeat {
    std::uint64_t frame = 0;
    std::uint64_t offset = 0;
    std::uint64_t count = 0;
  };

  Repeat find_repeat(const Slice& slice) const;
  std::uint32_t count_unsent(const Slice& slice) const;

  MessageEncoder encoder_;
  absl::btree_map<SentKey, Sent> sent_;  // By their first message.
  std::uint64_t frames_ = 0;
};

class DeliveryDecoder : RecentFrames<Slice> {
 public:
  Slice decode(binary::Input input);

 private:
  MessageDecoder decoder_;
};

}  // namespace blaster
