#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "broker/log/message.hpp"

namespace blaster {

// A selector as it is sent and stored.
struct SelectorText {
  std::string topic;  // Empty: every topic.
  std::string xpath;
  bool literal = false;  // `+` and `#` in the topic are plain characters.

  static SelectorText of(const Request& request) {
    return {request.topic, request.xpath, request.xmlblaster.has_value()};
  }
  auto operator<=>(const SelectorText&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "topic", self.topic);
    visit(2, "xpath", self.xpath);
    visit(3, "literal", self.literal);
  }
};

// Which messages of a domain a subscription or `get` is about.
class Selector {
 public:
  static Result<Selector> compile(SelectorText text);

  bool matches(const Message& message) const {
    return matches_topic(message.topic) && matches_key(message);
  }
  bool matches_topic(std::string_view topic) const;
  bool matches_key(const Message& message) const {
    return !xpath_ || (!message.hidden() && xpath_->matches(message.key()));
  }
  // Whether all that `other` matches is matched by this one. May say no when in doubt.
  bool covers(const Selector& other) const;

  const SelectorText& text() const { return text_; }
  bool has_xpath() const { return xpath_ != nullptr; }
  // The topic, if it names exactly one.
  std::optional<std::string_view> exact() const;
  // What all matching topics start with.
  std::string_view prefix() const;
  // The steps of work (see Loop::spend) that trying it on the message may take.
  std::size_t cost(const Message& message) const { return xpath_ ? xpath_cost(message) : 1; }

 private:
  std::size_t xpath_cost(const Message& message) const;

  SelectorText text_;
  bool wild_ = false;
  std::size_t wildcard_at_ = 0;
  std::uint32_t worst_steps_ = 0;  // Of the query, on the largest key.
  std::shared_ptr<const XPath> xpath_;
};

// Takes the first `/`-separated level off `rest`, which is empty after the last.
inline std::string_view take_level(std::optional<std::string_view>& rest) {
  const auto text = rest.value_or("");
  const auto slash = text.find('/');
  rest.reset();
  if (slash != std::string_view::npos) rest = text.substr(slash + 1);
  return text.substr(0, slash);
}

}  // namespace blaster
