#pragma once

#include <absl/container/inlined_vector.h>

#include "broker/base/loop.hpp"
#include "broker/log/slice.hpp"

namespace blaster {

class Topic;

// A slice on its way into a log, and then in the log's table while any of it is a value.
struct LogEntries {
  Slice slice;
  std::size_t depth = 0;    // How many values their topics keep; with 0 these are none.
  std::int64_t logged = 0;  // The master's wall time, if they are stored.
  absl::InlinedVector<Topic*, 1> topics;  // Of each entry, until it is no longer a value.
  std::size_t value_bytes = 0;            // Of those that still are.
  std::size_t block_bytes = 0;
  bool sparse = false;

  // Before they are kept for long.
  void compact() {
    if (slice.count < slice.block->count()) slice = slice.compacted();
    topics.shrink_to_fit();
    block_bytes = slice.block->bytes();
  }
};

// One entry that a topic holds: a value, or an erasure.
struct Value {
  LogEntries* in = nullptr;
  std::uint32_t index = 0;
  std::uint32_t bytes = 0;  // As it counts against limits/valueBytes.

  Seq seq() const { return in->slice.seq + index; }
  Message message() const { return in->slice[index]; }
  Slice slice() const { return in->slice.sub(index, 1); }

  static std::uint32_t bytes_of(const Body& body, std::size_t head_bytes) {
    return static_cast<std::uint32_t>(body.text_bytes() - body.id.size() + head_bytes);
  }
};

// What SelectorIndex remembers of a topic.
struct MatchCache {
  const void* items = nullptr;
  std::uint64_t generation = 0;
};

// All that a log knows of one topic, so that a message needs one look-up: its last values or, once
// it has none, the erasure that took them.
class Topic {
 public:
  explicit Topic(std::string_view name) : name_{name} {}

  const std::string& name() const { return name_; }
  std::size_t size() const { return values_.size(); }
  // 0 is the newest.
  const Value& at(std::size_t age) const { return values_[(newest_ + size() - age) % size()]; }
  const Value& last() const { return values_[newest_]; }
  bool erased() const { return erased_; }
  // The newest that is no later than `seq`; null if it has none so old.
  const Value* as_of(Seq seq) const;

  // The newest entry that is no longer the last, and the newest such that was never stored.
  Seq superseded() const { return superseded_; }
  Seq superseded_unstored() const { return superseded_unstored_; }

  // It holds every entry that it has been given after that one.
  bool holds_all_after(Seq seq) const {
    return !dropped_any_ || superseded_ <= seq || at(size() - 1).seq() <= seq;
  }

  // As it will be once all that is staged has been applied.
  bool will_have_value() const { return will_have_value_; }
  bool will_have_meta() const { return will_have_meta_; }
  const Value& upcoming() const { return staged_.in != nullptr ? staged_ : last(); }

  // Its newest message, which it must have, runs out alone and leaves the history in place. That
  // goes for a consumable topic, and for a message that leaves the key in place too.
  bool outlives_its_value() const {
    const auto& options = upcoming().in->slice.envelope->options;
    return asks(options, &TopicOptions::consumable) || asks(options, &TopicOptions::keep_key);
  }
  // Its values have run out, and the erasure is yet to be committed.
  bool lapsed(Instant now) const {
    return expires <= now && !(will_have_value_ && size() > 1 && outlives_its_value());
  }

  MatchCache readers;
  Instant expires = Instant::max();  // These two are Expiry's.
  Instant next_check = Instant::max();

 private:
  friend class TopicTable;

  std::uint32_t oldest() const { return newest_ + 1 < values_.size() ? newest_ + 1 : 0; }

  std::string name_;
  std::vector<Value> values_;  // A ring.
  Value staged_;               // The last, until it is applied.
  Seq last_seq_ = 0;
  Seq superseded_ = 0;
  Seq superseded_unstored_ = 0;
  std::uint32_t newest_ = 0;
  bool last_stored_ = false;
  bool erased_ = false;
  bool dropped_any_ = false;
  bool will_have_value_ = false;
  bool will_have_meta_ = false;

 public:
  // Of the upcoming value. It is Ephemerals', and stands here to share the flags' cache line.
  bool ephemeral = false;
};

}  // namespace blaster
