#pragma once

#include <chrono>

#include "broker/log/message.hpp"

namespace blaster {

// Consecutive messages of a block, with all that nodes add to them. It is the only form in which
// messages are passed around: a lone message is a slice of one.
//
// A stage that has to treat some of its messages differently takes them off the front.
struct Slice {
  BlockPtr block;
  std::uint32_t from = 0;
  std::uint32_t count = 0;
  EnvelopePtr envelope;
  TopicKeyPtr inherited;
  // Of the first. The others count on from `seq` and from the write's number, unless that is 0.
  Seq seq = 0;
  std::int64_t time = 0;
  WriteId write_id;
  // Of writes that have waited on their way to the master: the first node's wall time when it took
  // them and, where a `ttl` or `delay` depends on it, how long they waited. That is measured, and
  // not the difference between two nodes' clocks.
  std::int64_t sent = 0;
  std::int64_t waited_millis = 0;

  static Slice of(BlockPtr block, EnvelopePtr envelope) {
    const auto count = block->count();
    return {std::move(block), 0, count, std::move(envelope)};
  }

  bool empty() const { return count == 0; }
  std::chrono::milliseconds waited() const { return std::chrono::milliseconds{waited_millis}; }
  // A view, which must not outlive this very object.
  [[gnu::always_inline]] Message operator[](std::uint32_t index) const {
    return {(*block)[from + index],
            envelope,
            inherited,
            counted(seq, index),
            time,
            {write_id.stream, counted(write_id.number, index)},
            sent,
            waited_millis};
  }
  Message front() const { return (*this)[0]; }
  Seq last_seq() const { return seq + count - 1; }
  WriteId last_write() const { return {write_id.stream, write_id.number + count - 1}; }

  void drop(std::uint32_t skipped) {
    from += skipped;
    count -= skipped;
    seq = counted(seq, skipped);
    write_id.number = counted(write_id.number, skipped);
  }
  // These drop the messages up to and including that entry, or that write of their stream.
  void drop_through(Seq last) { drop_through(seq, last); }
  void drop_through(const WriteId& last) { drop_through(write_id.number, last.number); }
  Slice sub(std::uint32_t offset, std::uint32_t size) const {
    auto part = *this;
    part.drop(offset);
    part.count = size;
    return part;
  }
  // Takes up to that many off the front.
  Slice take(std::uint64_t most) {
    auto part = sub(0, static_cast<std::uint32_t>(std::min<std::uint64_t>(most, count)));
    drop(part.count);
    return part;
  }
  // Takes the first message off the front, and those after it for as long as they pass the test.
  Slice take_while(auto&& goes_along) {
    std::uint32_t size = 1;
    while (size < count && goes_along((*this)[size])) ++size;
    return take(size);
  }

  // For holding on to: the same messages, copied out if they are the lesser part of their block.
  Slice compacted() const;
  // The most memory that its messages take, even if each becomes a slice of its own.
  std::size_t bytes() const { return block->bytes(from, count) + count * head_bytes(); }
  // That which is outside the block. An envelope is shared, but for its options.
  std::size_t head_bytes() const {
    return 2 * sizeof(Slice) + (inherited || envelope->options ? key_and_qos_bytes() : 0);
  }

 private:
  void drop_through(std::uint64_t first, std::uint64_t last) {
    if (last >= first) {
      drop(last - first < count ? static_cast<std::uint32_t>(last - first + 1) : count);
    }
  }
  std::size_t key_and_qos_bytes() const;
  static std::uint64_t counted(std::uint64_t first, std::uint32_t index) {
    return first == 0 ? 0 : first + index;
  }
};

// The same one message, with other bytes as its payload.
Slice with_payload(const Slice& message, std::string_view payload);

}  // namespace blaster
