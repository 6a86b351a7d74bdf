#pragma once

// Large output, kept once however many connections have yet to send it.

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "client/wire/byte_buffer.hpp"
#include "config/limits.hpp"

namespace blaster {

// A payload of this size may be sent by reference. It ends its block, so it is the last of any
// slice.
constexpr std::size_t kSharedPayloadBytes = 64 * kKiB;

struct ChunkedBytes {
  std::vector<std::shared_ptr<const std::string>> chunks;  // None is empty.
  std::size_t size = 0;
};
using SharedBytes = std::shared_ptr<const ChunkedBytes>;

// Keeps nothing alive itself, and must outlive what it hands out.
class SharedOutput {
 public:
  // Equal chunks are kept once. They are cut from the end, as it is the start of a reply or an
  // event that differs from one receiver to the next.
  SharedBytes share(std::string_view bytes);
  // The same, but `make` is not called while the result of an earlier call with this key lasts.
  SharedBytes share(const std::string& key, const std::function<std::string_view()>& make);

  std::size_t bytes() const { return bytes_; }

 private:
  std::shared_ptr<const std::string> intern(std::string_view chunk);

  std::unordered_map<std::string_view, std::weak_ptr<const std::string>> chunks_;
  std::unordered_map<std::string, std::weak_ptr<const ChunkedBytes>> by_key_;
  std::size_t bytes_ = 0;
};

// What one connection has to send from its first shared bytes on.
class OutputQueue {
 public:
  explicit OutputQueue(SharedOutput& shared) : shared_{shared} {}

  ByteBuffer& tail() { return tail_; }  // To append to, until the next push() or front().
  void push(SharedBytes bytes);

  std::size_t size() const { return queued_ + tail_.size(); }
  std::string_view front();    // Some of the first bytes, if there are any.
  void pop(std::size_t size);  // No more than front() gave.

 private:
  void seal_tail();

  SharedOutput& shared_;
  std::deque<SharedBytes> pieces_;
  std::size_t chunk_ = 0;  // Where the first piece has got to.
  std::size_t offset_ = 0;
  std::size_t queued_ = 0;
  ByteBuffer tail_;
};

}  // namespace blaster
