#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "broker/base/loop.hpp"
#include "client/wire/byte_buffer.hpp"
#include "config/limits.hpp"

namespace blaster {

// The parts of a message that no node changes. It borrows its text.
struct Body {
  std::string_view topic;  // For `enqueue`: the queue.
  std::string_view dedupe;
  std::string_view id;      // Of its request. It is neither stored nor sent on.
  std::string_view extras;  // See extras.hpp.
  std::string_view payload;
  bool escaped = false;  // The payload is the body of a JSON string, and a valid one.
  std::int32_t priority = 0;

  // The payload as bytes. The view may be of `scratch`.
  std::string_view data(ByteBuffer& scratch) const;
  std::string data() const;

  std::size_t text_bytes() const {
    return topic.size() + dedupe.size() + id.size() + extras.size() + payload.size();
  }
};

// Bodies that arrived together, packed into one allocation and never changed: this head, an index,
// then the text. Belongs to the core's thread.
class Block {
 public:
  std::uint32_t count() const { return count_; }
  // No other block of this process ever has the same.
  std::uint64_t serial() const { return serial_; }
  // When a client of this node sent it; zero for any other block, and for a copy.
  Instant arrived() const { return arrived_; }

  [[gnu::always_inline]] Body operator[](std::uint32_t index) const {
    const auto& item = items()[index];
    const auto* at = reinterpret_cast<const char*>(items() + count_) + item.at;
    const auto next = [&at](std::size_t size) {
      return std::string_view{(at += size) - size, size};
    };
    return {next(item.topic),   next(item.dedupe), next(item.id), next(item.extras),
            next(item.payload), item.escaped,      item.priority};
  }

  // The memory that some of its bodies, at least one, take.
  std::size_t bytes(std::uint32_t from, std::uint32_t count) const {
    const auto last = from + count - 1;
    return count * sizeof(Item) + items()[last].at + (*this)[last].text_bytes() - items()[from].at;
  }
  std::size_t bytes() const { return bytes(0, count_); }

 private:
  friend class BlockBuilder;

  struct Item {
    std::uint32_t at = 0;
    std::uint32_t payload = 0;  // This and the next four are sizes.
    std::uint32_t extras = 0;
    std::uint16_t topic = 0;
    std::uint16_t dedupe = 0;
    std::uint16_t id = 0;
    bool escaped = false;
    std::int32_t priority = 0;
  };

  Block(std::uint32_t count, std::uint64_t serial, Instant arrived)
      : count_{count}, serial_{serial}, arrived_{arrived} {}
  const Item* items() const { return reinterpret_cast<const Item*>(this + 1); }

  friend void intrusive_ptr_add_ref(const Block* block) { ++block->references_; }
  friend void intrusive_ptr_release(const Block* block) {
    if (--block->references_ == 0) block->destroy();
  }
  void destroy() const;

  mutable std::uint32_t references_ = 0;
  std::uint32_t count_;
  std::uint64_t serial_;
  Instant arrived_;
};
using BlockPtr = boost::intrusive_ptr<const Block>;

// Names must have passed their limit, kMaxNameBytes.
class BlockBuilder {
 public:
  // Whoever is handed a block takes all of it before anything else is done, so they stay small.
  static constexpr std::size_t kFullBytes = 64 * kKiB;
  static constexpr std::size_t kFullCount = 512;

  // A block of one.
  static BlockPtr of(const Body& body);

  bool empty() const { return items_.empty(); }
  bool full() const { return items_.size() >= kFullCount || text_bytes_ >= kFullBytes; }

  // Not while it is full. The body that fills it is copied only by seal(), which must follow while
  // that body's text lasts: it may be megabytes.
  void add(const Body& body) {
    items_.push_back(item_of(body, text_bytes_));
    text_bytes_ += body.text_bytes();
    if (full()) {
      last_ = body;
    } else {
      text_.end_at(put_body(text_.reserve(body.text_bytes()), body));
    }
  }
  BlockPtr seal(Instant arrived = {});  // Leaves the builder empty.

 private:
  static Block::Item item_of(const Body& body, std::size_t at) {
    const auto wide = [](std::size_t size) { return static_cast<std::uint32_t>(size); };
    const auto narrow = [](std::string_view name) {
      return static_cast<std::uint16_t>(name.size());
    };
    return {wide(at),
            wide(body.payload.size()),
            wide(body.extras.size()),
            narrow(body.topic),
            narrow(body.dedupe),
            narrow(body.id),
            body.escaped,
            body.priority};
  }
  static char* put_body(char* at, const Body& body) {
    at = put_text(put_text(put_text(at, body.topic), body.dedupe), body.id);
    return put_text(put_text(at, body.extras), body.payload);
  }
  static BlockPtr assemble(std::span<const Block::Item> items, std::string_view text,
                           const Body& last, Instant arrived = {});

  std::vector<Block::Item> items_;
  ByteBuffer text_;
  std::size_t text_bytes_ = 0;
  Body last_;
};

}  // namespace blaster
