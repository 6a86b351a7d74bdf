#pragma once

// A Request being filled in, field by field, and the rules that both codecs hold it to.

#include <array>
#include <bitset>
#include <string_view>
#include <variant>
#include <vector>

#include "client/wire/members.hpp"
#include "client/wire/request.hpp"

namespace blaster::reading {

// JavaScript cannot tell whole numbers apart from here on.
constexpr std::int64_t kNumberBound = std::int64_t{1} << 53;
// Of all a request's lists together. An item of two bytes can become a struct of two hundred.
constexpr std::size_t kMaxItems = 100'000;
constexpr std::size_t kMaxIdBytes = 1024;

// Two fields have this name. Looking it up finds the flag.
constexpr std::uint64_t kJobProgressTag = 104;
constexpr std::string_view kProgressTypes =
    R"("progress" must be true or false, or for extend a number or a string)";

// Somewhere to put a value. Members of any other type are not offered to clients.
using Slot =
    std::variant<std::string*, std::optional<std::string>*, Op*, bool*, std::optional<bool>*, Seq*,
                 std::optional<std::int64_t>*, Names*, Headers*, std::vector<Position>*, Position*,
                 std::optional<Scalar>*, std::optional<Where>*, std::vector<Where>*, Where*>;

// Ends the reading of one request.
struct Refused {
  Error error;
};

[[noreturn]] void refuse(std::string message, Code code = Code::bad_request);

// A client's word, in quotes and cut to a length that suits an error message.
std::string quoted(std::string_view word);

// Whether `text` is exactly one JSON number or string, of a size that can be sent back.
bool is_id(std::string_view text);

struct Field {
  unsigned tag = 0;
  std::string_view name;
  Slot slot;
};

// The checks throw Refused.
class RequestBuilder {
 public:
  explicit RequestBuilder(Request& request);
  RequestBuilder(const RequestBuilder&) = delete;
  RequestBuilder& operator=(const RequestBuilder&) = delete;

  Request& request() { return request_; }

  // Empties every field, which is far cheaper than making a new Request.
  void clear();

  // Null unless some op takes such a field.
  const Field* find(std::string_view name) const {
    for (auto at = hash(name);; at = (at + 1) % by_name_.size()) {
      if (by_name_[at] == nullptr || is_same_name(by_name_[at]->name, name)) return by_name_[at];
    }
  }
  const Field* find(std::uint64_t tag) const { return tag < kTags ? by_tag_[tag] : nullptr; }

  // To be called before a field is written.
  void give(const Field& field) {
    if (given_[field.tag]) refuse_repeat(field);
    given_[field.tag] = true;
    in_order_.push_back(&field);
  }
  void give_instead(const Field& field, const Field& given) {
    given_[given.tag] = false;
    give(field);
  }
  bool has(const Field& field) const { return given_[field.tag]; }

  void count_item();
  Op op_called(std::string_view name) const;

  // Holds the fields given against those of the request's op.
  void check();

  // `op` is empty if it has not been read yet.
  [[noreturn]] void refuse_unknown(std::string_view name, std::optional<Op> op) const;

 private:
  static constexpr std::size_t kTags = 128;
  static constexpr std::size_t kBuckets = 512;
  using Tags = std::bitset<kTags>;

  struct Need {
    Tags any_of;
    std::string_view names;
  };
  struct Rule {
    Tags allowed;
    std::vector<Need> needs;
  };

  static std::size_t hash(std::string_view name) {
    if (name.empty()) return 0;
    const auto byte = [](char c) -> std::size_t { return static_cast<unsigned char>(c); };
    return (byte(name.front()) * 37 + byte(name.back()) * 7 + name.size() * 61) % kBuckets;
  }

  [[noreturn]] static void refuse_repeat(const Field& field);
  Tags tags_of(const std::vector<std::string_view>& names) const;
  void check_headers();

  Request& request_;
  std::vector<Field> fields_;
  std::array<const Field*, kBuckets> by_name_{};
  std::array<const Field*, kTags> by_tag_{};
  std::vector<Rule> rules_;  // By op.

  Tags given_;
  std::vector<const Field*> in_order_;  // As they were given.
  std::size_t items_ = 0;
  std::vector<std::string_view> header_names_;
};

}  // namespace blaster::reading
