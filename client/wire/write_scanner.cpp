#include "client/wire/write_scanner.hpp"

#include <algorithm>

#include "client/wire/frames.hpp"
#include "client/wire/json_string.hpp"
#include "client/wire/op_fields.hpp"
#include "client/wire/reading/request_builder.hpp"
#include "client/wire/text.hpp"

namespace blaster {

// clang-format off
enum class WriteScanner::Field : std::uint8_t {
  unknown, op, topic, data, id, domain, headers, persistent, dedupe, priority, ttl, content_type,
  meta, retain, queue, delay, max_attempts, to, latest, key, unique, at, ephemeral, wait
};
// clang-format on

namespace {

// By Field: the commonest first.
constexpr auto kWriteFieldNames = std::to_array<std::string_view>(
    {"",        "op",         "topic",  "data",     "id",          "domain",
     "headers", "persistent", "dedupe", "priority", "ttl",         "contentType",
     "meta",    "retain",     "queue",  "delay",    "maxAttempts", "to",
     "latest",  "key",        "unique", "at",       "ephemeral",   "wait"});

std::size_t field_number(std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(kWriteFieldNames, name) -
                                  kWriteFieldNames.begin()) %
         kWriteFieldNames.size();
}

template <std::size_t kField>
constexpr auto kQuotedName = [] {
  constexpr auto kName = std::get<kField>(kWriteFieldNames);
  std::array<char, kName.size() + 2> quoted{};
  quoted.fill('"');
  std::ranges::copy(kName, quoted.begin() + 1);
  return quoted;
}();

}  // namespace

// Each call takes a value of its type, or returns false.
class WriteScanner::JsonSource {
 public:
  JsonSource(WriteScanner& scanner, std::string_view text) : scanner_{scanner}, rest_{text} {}
  std::string_view rest() const { return rest_; }

  bool members(auto&& take_member) {
    if (!take("{")) return false;
    if (take("}")) return true;
    do {
      if (!take_member()) return false;
    } while (take(","));
    return take("}");
  }

  // Tries each name in turn. The processor guesses which it will be and runs on, whereas it would
  // have to wait for a search for the closing quote.
  template <std::size_t... kField>
  bool member(std::index_sequence<kField...> /*all*/) {
    json::skip_blanks(rest_);
    bool sound = false;
    const auto value = [&](Field field) {
      return sound = take(":") && scanner_.take_value(field, *this), true;
    };
    const bool known =
        ((take_bytes<kQuotedName<kField + 1>.size()>(kQuotedName<kField + 1>.data()) &&
          value(Field{kField + 1})) ||
         ...);
    return known ? sound : take(R"("data64")") && take(":") && base64();
  }

  bool text(std::string_view& value, ByteBuffer& decoded) {
    bool has_escapes = false;
    if (!body(value, has_escapes)) return false;
    if (!has_escapes) return true;
    decoded.clear();
    json::unescape(decoded, value);
    value = decoded.view();
    return true;
  }

  bool op(Op& op) {
    if (take(R"("publish")")) return op = Op::publish, true;
    if (take(R"("request")")) return op = Op::request, true;
    if (take(R"("reply")")) return op = Op::reply, true;
    if (take(R"("enqueue")")) return op = Op::enqueue, true;
    return op = Op::send, take(R"("send")");
  }

  bool payload(Write& write) {
    bool has_escapes = false;
    return write.escaped = take("\"") && long_body(write.payload, has_escapes);
  }

  // One with escapes is left to the other reader, which spells them its own way.
  bool id(std::string_view& id) {
    json::skip_blanks(rest_);
    const auto* start = rest_.data();
    bool has_escapes = false;
    std::optional<std::int64_t> whole;
    if (rest_.starts_with('"') ? !body(id, has_escapes) || has_escapes : !number(whole))
      return false;
    id = {start, rest_.data()};
    return id.size() <= reading::kMaxIdBytes;
  }

  bool number(std::optional<std::int64_t>& number) {
    const bool negative = take("-");
    std::int64_t value = 0;
    std::size_t size = 0;
    for (; size < rest_.size() && rest_[size] >= '0' && rest_[size] <= '9'; ++size) {
      value = 10 * value + (rest_[size] - '0');
      if (value >= reading::kNumberBound) return false;
    }
    if (size == 0 || (size > 1 && rest_[0] == '0')) return false;
    rest_.remove_prefix(size);
    number = negative ? -value : value;
    return true;
  }

  bool flag(auto& flag) {
    const bool set = take("true");
    flag = set;
    return set || take("false");
  }

  bool headers(ByteBuffer& decoded) {
    return members([&] {
      std::string_view name;
      std::string_view value;
      return text(name, scanner_.decoded_[0]) && take(":") && text(value, decoded) &&
             scanner_.add_header(name, value);
    });
  }

 private:
  template <std::size_t kSize>
  bool take_bytes(const char* bytes) {
    if (rest_.size() < kSize || std::memcmp(rest_.data(), bytes, kSize) != 0) return false;
    rest_.remove_prefix(kSize);
    return true;
  }

  template <std::size_t kSize>
  bool take(const char (&word)[kSize]) {
    return take_bytes<kSize - 1>(word) || (json::skip_blanks(rest_), take_bytes<kSize - 1>(word));
  }

  bool base64() {
    auto& decoded = scanner_.decoded_[static_cast<std::size_t>(Field::data)];
    auto& payload = scanner_.write_.payload;
    if (!scanner_.give(Field::data) || !text(payload, decoded)) return false;
    const auto bytes = from_base64(payload);
    if (!bytes) return false;
    decoded.clear();
    decoded.append(*bytes);
    payload = decoded.view();
    return true;
  }

  bool body(std::string_view& body, bool& has_escapes) {
    if (!take("\"")) return false;
    const auto size = json::short_plain_body(rest_);
    return size == std::string_view::npos ? long_body(body, has_escapes) : take_body(body, size);
  }

  bool long_body(std::string_view& body, bool& has_escapes) {
    const auto end = json::scan_body(rest_);
    has_escapes = end.has_escapes;
    return end.valid && end.size < rest_.size() && take_body(body, end.size);
  }

  bool take_body(std::string_view& body, std::size_t size) {
    body = {rest_.data(), size};
    rest_.remove_prefix(size + 1);
    return true;
  }

  WriteScanner& scanner_;
  std::string_view rest_;
};

// The same for one field of a frame. Throws binary::Malformed.
class WriteScanner::FrameSource {
 public:
  FrameSource(WriteScanner& scanner, binary::Input& input, bool sized)
      : scanner_{scanner}, input_{input}, sized_{sized} {}

  bool text(std::string_view& value, ByteBuffer& /*decoded*/) {
    return sized_ && is_utf8(value = input_.bytes());
  }
  bool op(Op& op) {
    const auto number = input_.varint();
    return !sized_ && number < scanner_.rules_.size() && is_message(op = static_cast<Op>(number));
  }
  bool payload(Write& write) { return write.payload = input_.bytes(), sized_; }
  bool id(std::string_view& id) { return sized_ && reading::is_id(id = input_.bytes()); }
  bool number(std::optional<std::int64_t>& number) {
    number = binary::unzigzag(input_.varint());
    return !sized_ && number > -reading::kNumberBound && number < reading::kNumberBound;
  }
  bool flag(auto& flag) {
    const auto number = input_.varint();
    flag = number == 1;
    return !sized_ && number <= 1;
  }
  bool headers(ByteBuffer& /*decoded*/) {
    bool sound = sized_;
    for_each_header(input_.bytes(), [&](std::string_view name, std::string_view value) {
      sound = sound && is_utf8(name) && is_utf8(value) && scanner_.add_header(name, value);
    });
    return sound;
  }

 private:
  WriteScanner& scanner_;
  binary::Input& input_;
  bool sized_;
};

WriteScanner::WriteScanner() {
  static_assert(kWriteFieldNames.size() == kFields);
  const auto bits_of = [](std::vector<std::string_view> names) {
    Fields bits = 0;
    names.emplace_back("op");
    for (const auto name : names) bits |= 1U << field_number(name);
    return bits;
  };
  for (const auto& row : public_ops()) {
    if (!is_message(row.op)) continue;
    rules_.at(static_cast<std::size_t>(row.op)) = {bits_of(split_names(row.required, " ")),
                                                   bits_of(fields_of(row.op)) | bits_of({"id"})};
  }
  const Request any;
  Request::fields(any, [&](unsigned tag, std::string_view name, const auto& /*member*/) {
    by_tag_.at(tag) = static_cast<Field>(field_number(name));
  });
}

void WriteScanner::start() {
  write_ = {};
  given_ = 0;
  headers_.clear();
  header_count_ = 0;
}

bool WriteScanner::give(Field field) {
  const auto bit = 1U << static_cast<unsigned>(field);
  return (std::exchange(given_, given_ | bit) & bit) == 0;
}

template <class Source>
bool WriteScanner::take_value(Field field, Source& source) {
  if (!give(field)) return false;
  auto& decoded = decoded_[static_cast<std::size_t>(field)];
  auto& extras = write_.extras;
  // clang-format off
  switch (field) {
    case Field::op: return source.op(write_.op);
    case Field::id: return source.id(write_.id);
    case Field::data: return source.payload(write_);
    case Field::headers: return source.headers(decoded);
    case Field::topic:
    case Field::queue: return source.text(write_.topic, decoded);
    case Field::domain: return source.text(write_.domain, decoded);
    case Field::to: return source.text(write_.to, decoded);
    case Field::dedupe: return source.text(write_.dedupe, decoded);
    case Field::content_type: return source.text(extras.content_type, decoded);
    case Field::meta: return source.text(extras.meta, decoded);
    case Field::persistent: return source.flag(write_.persistent);
    case Field::retain: return source.flag(write_.retain);
    case Field::priority: return source.number(write_.priority);
    case Field::ttl: return source.number(extras.ttl);
    case Field::delay: return source.number(extras.delay);
    case Field::max_attempts: return source.number(extras.max_attempts);
    case Field::latest: return source.flag(write_.latest);
    case Field::ephemeral: return source.flag(write_.ephemeral);
    case Field::wait: return source.number(write_.wait);
    case Field::key: return source.text(extras.key, decoded);
    case Field::unique: return source.text(extras.unique, decoded);
    case Field::at: return source.number(extras.at);
    default: return false;
  }
  // clang-format on
}

bool WriteScanner::add_header(std::string_view name, std::string_view value) {
  pack_header(headers_, name, value);
  return ++header_count_ <= reading::kMaxItems;
}

// In doubt, they do.
[[gnu::noinline]] bool WriteScanner::header_names_repeat() {
  header_names_.clear();
  for_each_header(headers_.view(), [this](std::string_view name, std::string_view /*value*/) {
    header_names_.push_back(std::hash<std::string_view>{}(name));
  });
  std::ranges::sort(header_names_);
  return std::ranges::adjacent_find(header_names_) != header_names_.end();
}

const Write* WriteScanner::finish() {
  const auto& rule = rules_[static_cast<std::size_t>(write_.op)];
  if ((given_ & rule.required) != rule.required || (given_ & ~rule.allowed) != 0) return nullptr;
  if (header_count_ > 1 && header_names_repeat()) return nullptr;
  write_.extras.headers = headers_.view();
  return &write_;
}

[[gnu::flatten]] const Write* WriteScanner::scan_json(std::string_view& text) {
  start();
  JsonSource source{*this, text};
  const bool sound =
      source.members([&] { return source.member(std::make_index_sequence<kFields - 1>{}); });
  if (!sound || finish() == nullptr) return nullptr;
  text = source.rest();
  json::skip_blanks(text);
  return &write_;
}

[[gnu::flatten]] const Write* WriteScanner::scan_frame(std::string_view& frames) try {
  start();
  auto rest = frames;
  const auto frame = frames::take(rest);
  if (!frame || frame->kind != frames::Kind::request) return nullptr;
  for (binary::Input input{frame->body}; !input.empty();) {
    const auto head = input.varint();
    FrameSource source{*this, input, head % 2 == 1};
    if (head / 2 >= by_tag_.size() || !take_value(by_tag_[head / 2], source)) return nullptr;
  }
  if (finish() == nullptr) return nullptr;
  frames = rest;
  return &write_;
} catch (const binary::Malformed&) {
  return nullptr;
}

}  // namespace blaster
