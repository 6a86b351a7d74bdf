#include "client/wire/burst_reader.hpp"

#include <boost/json/parser.hpp>

#include "client/wire/binary.hpp"
#include "client/wire/frames.hpp"
#include "client/wire/plain_text.hpp"
#include "client/wire/text.hpp"

namespace blaster {
namespace {

// A longer request gains nothing from a burst, and must not be read twice to find that out.
constexpr std::size_t kLongestInBurst = Burst::kMaxBytes / 4;

// As in Request::fields: a tag, and that the field has a length.
constexpr std::uint64_t kTopicHead = 4 * 2 + 1;
constexpr std::uint64_t kDataHead = 5 * 2 + 1;

// Where a request has the two values.
struct Values {
  std::string_view topic;
  std::string_view data;
};

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// The string, with its quotes, that valid JSON starts with.
std::string_view leading_string(std::string_view text) {
  std::size_t at = 1;
  for (;;) {
    at += json::plain_prefix(text.substr(at));
    if (text[at] == '"') return text.substr(0, at + 1);
    at += text[at] == '\\' ? 2 : 1;
  }
}

// For a valid publish, in which only `headers` nests.
Values values_in_object(std::string_view object) {
  Values values;
  int depth = 0;
  std::string_view key;  // Of the member whose value comes next.
  while (!object.empty()) {
    const auto next = object.front();
    const auto token = next == '"' ? leading_string(object) : object.substr(0, 1);
    object.remove_prefix(token.size());
    depth += static_cast<int>(next == '{') - static_cast<int>(next == '}');
    if (depth != 1) continue;
    if (next == ',') key = {};
    if (next != '"') continue;
    if (key.empty()) {
      key = token;
    } else if (key == R"("topic")") {
      values.topic = token;
    } else if (key == R"("data")") {
      values.data = token;
    }
  }
  return values;
}

Values values_in_body(std::string_view body) {
  Values values;
  for (binary::Input input{body}; !input.empty();) {
    const auto head = input.varint();
    auto value = input.rest();
    input.skip(head % 2 == 1);
    value.remove_suffix(input.rest().size());
    if (head == kTopicHead) values.topic = value;
    if (head == kDataHead) values.data = value;
  }
  return values;
}

std::string_view take_sized(std::string_view& fields) {
  binary::Input input{fields};
  const auto bytes = input.bytes();
  fields = input.rest();
  return bytes;
}

}  // namespace

class BurstReader::Unescaper {
 public:
  // Takes a JSON string off the front. The value is good until the next call.
  bool take(std::string_view& text, std::string_view& value) {
    if (json::take_plain_string(text, value)) return true;
    const auto length = text.starts_with('"') ? parse(text) : 0;
    if (length == 0) return false;
    text.remove_prefix(length);
    value = value_.get_string();
    return true;
  }

 private:
  // Returns the string's length with its quotes, or 0 if it is not valid.
  [[gnu::noinline]] std::size_t parse(std::string_view text) {
    boost::json::error_code failure;
    parser_.reset();
    const auto length = parser_.write_some(text.data(), text.size(), failure);
    if (failure) return 0;
    value_ = parser_.release();
    return text.rfind('"', length - 1) + 1;  // The parser takes the blanks behind it too.
  }

  boost::json::parser parser_;
  boost::json::value value_;
};

BurstReader::BurstReader()
    : first_{std::make_unique<Unescaper>()}, second_{std::make_unique<Unescaper>()} {}
BurstReader::~BurstReader() = default;

bool BurstReader::follow_json(std::string_view object) {
  if (object.size() > kLongestInBurst) return false;
  json::skip_blanks(object);
  object = object.substr(0, object.rfind('}') + 1);
  const auto values = values_in_object(object);
  return follow(object, values.topic, values.data);
}

bool BurstReader::follow_frame(std::string_view frame) {
  if (frame.size() > kLongestInBurst) return false;
  const auto body = frames::take(frame).value_or(frames::Frame{}).body;
  const auto values = values_in_body(body);
  return follow(body, values.topic, values.data);
}

bool BurstReader::follow(std::string_view request, std::string_view topic, std::string_view data) {
  if (topic.empty() || data.empty()) return false;
  topic_first_ = topic.data() < data.data();
  const auto first = topic_first_ ? topic : data;
  const auto second = topic_first_ ? data : topic;
  before_.assign(request.begin(), first.begin());
  between_.assign(first.end(), second.begin());
  after_.assign(second.end(), request.end());
  burst_.clear();
  return true;
}

[[gnu::flatten]] void BurstReader::read_json(std::string_view& text) {
  auto rest = text;
  for (json::skip_blanks(rest); take_object(rest); text = rest) json::skip_blanks(rest);
}

bool BurstReader::take_object(std::string_view& text) {
  auto rest = text.substr(0, kLongestInBurst);
  std::string_view first;
  std::string_view second;
  const bool alike = take_prefix(rest, before_) && first_->take(rest, first) &&
                     take_prefix(rest, between_) && second_->take(rest, second) &&
                     take_prefix(rest, after_);
  if (!alike || !burst_.add(topic_first_ ? first : second, topic_first_ ? second : first)) {
    return false;
  }
  text.remove_prefix(static_cast<std::size_t>(rest.data() - text.data()));
  return true;
}

void BurstReader::read_frames(std::string_view& frames) {
  try {
    while (take_frame(frames)) continue;
  } catch (const binary::Malformed&) {
    return;  // RequestReader will say what is wrong with it.
  }
}

[[gnu::flatten]] bool BurstReader::take_frame(std::string_view& frames) {
  if (!frames.starts_with(static_cast<char>(frames::Kind::request))) return false;
  auto rest = frames.substr(1);
  auto body = take_sized(rest);
  if (body.size() > kLongestInBurst || !take_prefix(body, before_)) return false;
  const auto first = take_sized(body);
  if (!take_prefix(body, between_)) return false;
  const auto second = take_sized(body);
  const auto topic = topic_first_ ? first : second;
  if (body != after_ || !is_utf8(topic)) return false;
  if (!burst_.add(topic, topic_first_ ? second : first)) return false;
  frames = rest;
  return true;
}

}  // namespace blaster
