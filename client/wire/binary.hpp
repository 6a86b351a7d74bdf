#pragma once

// The binary form of any struct that lists its members in `fields`: `blaster.bin`, link frames and
// stored records all use it.
//
// A struct is a run of fields. Each starts with a varint, `tag * 2 + sized`; then comes a varint
// (zigzag if signed), or a length and that many bytes. A vector is one sized field holding its
// items in a row. Unknown tags are skipped, so fields can be added; a tag is never reused.
// Empty optionals, strings and vectors, and zero scalars, are left out: a member that is not an
// optional must therefore default to zero.

#include <bit>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "client/wire/byte_buffer.hpp"

namespace blaster::binary {

class Malformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void put_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

// Into memory that has room for it. Returns where it ends.
inline char* put_varint(char* at, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) *at++ = static_cast<char>(value | 0x80);
  *at++ = static_cast<char>(value);
  return at;
}

constexpr std::size_t varint_bytes(std::uint64_t value) {
  return (std::bit_width(value | 1) + 6) / 7;
}

constexpr std::size_t kMaxVarintBytes = 10;

// What a field with a length starts with.
constexpr unsigned sized_head(unsigned tag) { return tag * 2 + 1; }

inline char* put_bytes(char* at, std::string_view bytes) {
  return put_text(put_varint(at, bytes.size()), bytes);
}

// A text field whose tag is below 64, and its size.
inline char* put_field(char* at, unsigned tag, std::string_view text) {
  return text.empty() ? at : put_bytes(put_varint(at, sized_head(tag)), text);
}
constexpr std::size_t field_bytes(std::string_view text) {
  return text.empty() ? 0 : 1 + varint_bytes(text.size()) + text.size();
}

// The bit of a varint of flags that says whether a part follows.
constexpr std::uint64_t flag(bool set, std::uint64_t bit) { return set ? bit : 0; }

inline void put_bytes(std::string& out, std::string_view bytes) {
  put_varint(out, bytes.size());
  out.append(bytes);
}

constexpr std::uint64_t zigzag(std::int64_t value) {
  return (static_cast<std::uint64_t>(value) << 1) ^ static_cast<std::uint64_t>(value >> 63);
}

constexpr std::int64_t unzigzag(std::uint64_t value) {
  return static_cast<std::int64_t>((value >> 1) ^ (0 - (value & 1)));
}

// Takes values off the front of a byte string. Throws Malformed when it runs out.
class Input {
 public:
  explicit Input(std::string_view bytes, int depth = 0) : rest_{bytes}, depth_{depth} {}

  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  [[gnu::always_inline]] std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    fail("a number is cut short");
  }

  [[gnu::always_inline]] std::string_view bytes() {
    const auto size = varint();
    if (size > rest_.size()) fail("a field is cut short");
    const auto taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  // Passes over a field's value.
  void skip(bool sized) {
    if (sized) {
      bytes();
    } else {
      varint();
    }
  }

  Input nested() {
    if (depth_ >= kMaxDepth) throw Malformed{"fields are nested too deeply"};
    return Input{bytes(), depth_ + 1};
  }

 private:
  [[noreturn, gnu::noinline]] static void fail(const char* fault) { throw Malformed{fault}; }

  static constexpr int kMaxDepth = 160;
  std::string_view rest_;
  int depth_;
};

template <class T>
void encode(std::string& out, const T& record);
template <class T>
void decode(Input input, T& record);

namespace detail {

// An item of one byte can stand for a far larger struct, so a list's length needs its own bound.
constexpr std::size_t kMaxItems = 1'000'000;

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;
// A decoded string_view points into the input.
template <class T>
concept Text = std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>;
template <class T>
constexpr bool kIsVector = false;
template <class T>
constexpr bool kIsVector<std::vector<T>> = true;
template <class T>
constexpr bool kIsOptional = false;
template <class T>
constexpr bool kIsOptional<std::optional<T>> = true;

// Writes the length in front of what `fill` appends, without a second buffer.
void put_sized(std::string& out, auto&& fill) {
  const auto start = out.size();
  out.push_back(0);
  fill();
  std::string length;
  put_varint(length, out.size() - start - 1);
  out.replace(start, 1, length);
}

template <class T>
void put_value(std::string& out, const T& value) {
  if constexpr (std::is_same_v<T, double>) {
    put_varint(out, std::bit_cast<std::uint64_t>(value));
  } else if constexpr (std::is_signed_v<T>) {
    put_varint(out, zigzag(value));
  } else if constexpr (Scalar<T>) {
    put_varint(out, static_cast<std::uint64_t>(value));
  } else if constexpr (Text<T>) {
    put_bytes(out, value);
  } else if constexpr (kIsVector<T>) {
    put_sized(out, [&] {
      for (const auto& item : value) put_value(out, item);
    });
  } else {
    put_sized(out, [&] { encode(out, value); });
  }
}

template <class T>
void put_tagged(std::string& out, unsigned tag, const T& value) {
  put_varint(out, tag * 2 + (Scalar<T> ? 0 : 1));
  put_value(out, value);
}

template <class T>
void put_field(std::string& out, unsigned tag, const T& value) {
  if constexpr (kIsOptional<T>) {
    if (value) put_tagged(out, tag, *value);
  } else if constexpr (Scalar<T>) {
    if (value != T{}) put_tagged(out, tag, value);
  } else if constexpr (kIsVector<T> || Text<T>) {
    if (!value.empty()) put_tagged(out, tag, value);
  } else {
    put_tagged(out, tag, value);
  }
}

template <class T>
void take_value(Input& input, T& value) {
  if constexpr (std::is_same_v<T, double>) {
    value = std::bit_cast<double>(input.varint());
  } else if constexpr (std::is_signed_v<T>) {
    value = static_cast<T>(unzigzag(input.varint()));
  } else if constexpr (Scalar<T>) {
    value = static_cast<T>(input.varint());
  } else if constexpr (Text<T>) {
    value = input.bytes();
  } else if constexpr (kIsVector<T>) {
    for (auto items = input.nested(); !items.empty();) {
      if (value.size() >= kMaxItems) throw Malformed{"a list has too many items"};
      take_value(items, value.emplace_back());
    }
  } else {
    decode(input.nested(), value);
  }
}

template <class T>
void take_field(Input& input, bool sized, T& value) {
  if constexpr (kIsOptional<T>) {
    value = typename T::value_type{};
    take_field(input, sized, *value);
  } else {
    if (sized == Scalar<T>) throw Malformed{"a field has the wrong type"};
    take_value(input, value);
  }
}

}  // namespace detail

template <class T>
void encode(std::string& out, const T& record) {
  T::fields(record, [&](unsigned tag, std::string_view /*name*/, const auto& value) {
    detail::put_field(out, tag, value);
  });
}

template <class T>
std::string encode(const T& record) {
  std::string out;
  encode(out, record);
  return out;
}

template <class T>
void decode(Input input, T& record) {
  while (!input.empty()) {
    const auto head = input.varint();
    const bool sized = (head & 1) != 0;
    bool known = false;
    T::fields(record, [&](unsigned tag, std::string_view /*name*/, auto& value) {
      if (tag != head / 2) return;
      known = true;
      detail::take_field(input, sized, value);
    });
    if (!known) input.skip(sized);
  }
}

// Throws Malformed.
template <class T>
T decode(std::string_view bytes) {
  T record{};
  decode(Input{bytes}, record);
  return record;
}

}  // namespace blaster::binary
