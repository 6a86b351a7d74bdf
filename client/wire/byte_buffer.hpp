#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

namespace blaster {

// Copies into memory that has room. Returns where the copy ends.
[[gnu::always_inline]] inline char* put_text(char* at, std::string_view text) {
  const auto size = text.size();
  const auto both_ends = [&](auto piece) {
    std::memcpy(at, text.data(), sizeof piece);
    std::memcpy(at + size - sizeof piece, text.data() + size - sizeof piece, sizeof piece);
  };
  // Names are short, and a call to memcpy takes longer than copying them does.
  if (size > 16) {
    std::memcpy(at, text.data(), size);
  } else if (size >= 8) {
    both_ends(std::uint64_t{});
  } else if (size >= 4) {
    both_ends(std::uint32_t{});
  } else if (size > 0) {
    at[0] = text[0];
    at[size / 2] = text[size / 2];
    at[size - 1] = text[size - 1];
  }
  return at + size;
}

// Bytes that are written in place. Unlike std::string, it checks for space once for many small
// pieces, and does not clear the space first.
class ByteBuffer {
 public:
  ByteBuffer() = default;
  ByteBuffer(ByteBuffer&& other) noexcept { *this = std::move(other); }
  ByteBuffer& operator=(ByteBuffer&& other) noexcept {
    bytes_ = std::move(other.bytes_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, 0);
    return *this;
  }

  // Where to write up to `most` more bytes. They count once end_at() is told where they end.
  char* reserve(std::size_t most) {
    if (size_ + most >= capacity_) grow(size_ + most + 1);
    return bytes_.get() + size_;
  }
  void end_at(const char* end) { size_ = static_cast<std::size_t>(end - bytes_.get()); }
  // Where to write exactly that many more.
  char* extend(std::size_t size) {
    auto* at = reserve(size);
    size_ += size;
    return at;
  }
  void append(std::string_view text) { put_text(extend(text.size()), text); }
  void drop_front(std::size_t size) {
    if (size > 0) std::memmove(data(), data() + size, size_ -= size);
  }

  char* data() { return bytes_.get(); }
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  std::size_t capacity() const { return capacity_; }
  std::string_view view() const { return {bytes_.get(), size_}; }

  // Keeps its memory for the next use, unless that is a lot.
  void clear() {
    constexpr std::size_t kLargest = std::size_t{1} << 20;
    if (capacity_ > kLargest) *this = {};
    size_ = 0;
  }

 private:
  [[gnu::noinline]] void grow(std::size_t least) {
    capacity_ = std::max(least, 2 * capacity_);
    auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
    put_text(larger.get(), view());
    bytes_ = std::move(larger);
  }

  std::unique_ptr<char[]> bytes_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace blaster
