#include "broker/log/selector.hpp"

#include "broker/base/names.hpp"
#include "config/xml/xpath_cost.hpp"

namespace blaster {
namespace {

constexpr std::ptrdiff_t kMaxPatternLevels = 64;
constexpr double kNanosPerStep = 100;

Fault check_pattern(std::string_view pattern) {
  if (std::count(pattern.begin(), pattern.end(), '/') >= kMaxPatternLevels) {
    return Error{Code::too_large, "a `topic` with wildcards has at most " +
                                      std::to_string(kMaxPatternLevels) + " levels; use fewer"};
  }
  for (std::optional<std::string_view> rest = pattern; rest;) {
    const auto level = take_level(rest);
    const bool wild = level.find_first_of("+#") != std::string_view::npos;
    if (wild && (level.size() > 1 || (level == "#" && rest))) {
      return Error{Code::bad_request,
                   "in `topic`, + stands for one whole level and # for all the last ones; write "
                   "them as in scores/+/final or scores/#"};
    }
  }
  return std::nullopt;
}

}  // namespace

Result<Selector> Selector::compile(SelectorText text) {
  if (auto fault = check_name("topic", text.topic)) return *fault;
  Selector selector;
  if (text.topic.find_first_of("+#") == std::string::npos) text.literal = false;
  if (text.topic == "#" && !text.literal) text.topic.clear();
  selector.wild_ = !text.literal && text.topic.find_first_of("+#") != std::string::npos;
  selector.wildcard_at_ = text.topic.find_first_of("+#");
  if (selector.wild_) {
    if (auto fault = check_pattern(text.topic)) return *fault;
  }
  if (!text.xpath.empty()) {
    auto xpath = XPath::compile(text.xpath);
    if (!xpath) return xpath.error();
    selector.xpath_ = *xpath;
    selector.worst_steps_ = static_cast<std::uint32_t>(
        xml::worst_xpath_cost(text.xpath, xml::kKeyBounds).value_or(0) / kNanosPerStep);
  }
  selector.text_ = std::move(text);
  return selector;
}

bool Selector::matches_topic(std::string_view topic) const {
  if (!wild_) return text_.topic.empty() || text_.topic == topic;
  const std::string_view whole = text_.topic;
  const bool takes_the_rest = whole[wildcard_at_] == '#';
  if (!topic.starts_with(whole.substr(0, wildcard_at_))) return takes_the_rest && topic == prefix();
  if (takes_the_rest) return true;
  std::optional pattern = whole.substr(wildcard_at_);
  std::optional rest = topic.substr(wildcard_at_);
  while (pattern) {
    const auto wanted = take_level(pattern);
    if (wanted == "#") return true;
    if (!rest) return false;
    if (const auto level = take_level(rest); wanted != "+" && wanted != level) return false;
  }
  return !rest;
}

// A query's cost grows at least in proportion to the key, and a node takes three bytes or so. The
// key may have to be parsed, too.
std::size_t Selector::xpath_cost(const Message& message) const {
  if (!matches_topic(message.topic)) return 1;
  const auto bytes = message.key().meta.size() + message.topic.size();
  const auto nodes = std::min(bytes / 3 + 4, xml::kKeyBounds.nodes);
  return 4 + bytes / 32 + worst_steps_ * nodes / xml::kKeyBounds.nodes;
}

bool Selector::covers(const Selector& other) const {
  if (xpath_) return false;
  if (const auto topic = other.exact()) return matches_topic(*topic);
  return text_.topic.empty() || (wild_ && text_.topic == other.text_.topic);
}

std::optional<std::string_view> Selector::exact() const {
  if (wild_ || text_.topic.empty()) return std::nullopt;
  return text_.topic;
}

// `a/#` matches `a` too, so the slash before a wildcard is no part of the prefix.
std::string_view Selector::prefix() const {
  const std::string_view topic = text_.topic;
  if (!wild_) return topic;
  return topic.substr(0, wildcard_at_ - (wildcard_at_ > 0 && topic[wildcard_at_] == '#' ? 1 : 0));
}

}  // namespace blaster
