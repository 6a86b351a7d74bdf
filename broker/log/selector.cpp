#include "broker/log/selector.hpp"

#include <algorithm>

#include "broker/base/names.hpp"

namespace blaster {
namespace {

constexpr std::ptrdiff_t kMaxPatternLevels = 64;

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
  if (selector.wild_) {
    if (auto fault = check_pattern(text.topic)) return *fault;
  }
  if (!text.xpath.empty()) {
    auto xpath = XPath::compile(text.xpath);
    if (!xpath) return xpath.error();
    selector.xpath_ = *xpath;
  }
  selector.text_ = std::move(text);
  return selector;
}

bool Selector::matches_topic(std::string_view topic) const {
  if (!wild_) return text_.topic.empty() || text_.topic == topic;
  std::optional<std::string_view> pattern = text_.topic;
  std::optional<std::string_view> rest = topic;
  while (pattern) {
    const auto wanted = take_level(pattern);
    if (wanted == "#") return true;
    if (!rest) return false;
    if (const auto level = take_level(rest); wanted != "+" && wanted != level) return false;
  }
  return !rest;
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
  const auto wildcard = topic.find_first_of("+#");
  return topic.substr(0, topic[wildcard] == '#' && wildcard > 0 ? wildcard - 1 : wildcard);
}

}  // namespace blaster
