#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "broker/base/name_filter.hpp"
#include "broker/log/message.hpp"

namespace blaster {

// A selector as it is sent and stored.
struct SelectorText {
  std::string topic;  // Empty: every topic.
  std::string xpath;
  bool literal = false;         // `+` and `#` in the topic are plain characters.
  std::optional<Names> within;  // If a user's rights narrow it: the patterns that are left.

  static SelectorText of(const Request& request) {
    return {request.topic, request.xpath, asks(request.options, &TopicOptions::literal_topic)};
  }
  auto operator<=>(const SelectorText&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "topic", self.topic);
    visit(2, "xpath", self.xpath);
    visit(3, "literal", self.literal);
    visit(4, "within", self.within);
  }
};

// Which messages of a domain a subscription or `get` is about.
class Selector {
 public:
  static Result<Selector> compile(SelectorText text);
  // The part of it that the filter admits.
  Selector within(const NameFilter& filter) const;
  bool lies_within(const NameFilter& filter) const;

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
  // Null unless it has been narrowed. It then matches just the topics that this admits.
  const NameFilter* narrowed() const { return narrowed_.get(); }
  bool matches_nothing() const { return narrowed_ && narrowed_->none(); }
  // Each matching topic starts with one of these, which are sorted.
  std::vector<std::string_view> prefixes() const;
  // The steps of work (see Loop::spend) that trying it on the message may take.
  std::size_t cost(const Message& message) const { return xpath_ ? xpath_cost(message) : 1; }

 private:
  bool wild() const { return wildcard_at_ != std::string::npos; }
  std::size_t xpath_cost(const Message& message) const;

  SelectorText text_;
  std::size_t wildcard_at_ = std::string::npos;  // The first, unless the topic is literal.
  std::shared_ptr<const XPath> xpath_;
  std::shared_ptr<const NameFilter> narrowed_;
};

}  // namespace blaster
