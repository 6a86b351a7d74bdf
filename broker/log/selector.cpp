#include "broker/log/selector.hpp"

#include "broker/base/names.hpp"

namespace blaster {
namespace {

constexpr std::size_t kNanosPerStep = 100;

Fault check_depth(std::string_view pattern) {
  if (std::count(pattern.begin(), pattern.end(), '/') >= kMaxPatternLevels) {
    return Error{Code::too_large, "a `topic` with wildcards has at most " +
                                      std::to_string(kMaxPatternLevels) + " levels; use fewer"};
  }
  return std::nullopt;
}

Fault check_pattern(std::string_view pattern) {
  if (auto fault = check_depth(pattern)) return fault;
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
  if (!text.literal) selector.wildcard_at_ = text.topic.find_first_of("+#");
  if (selector.wild()) {
    if (auto fault = check_pattern(text.topic)) return *fault;
  }
  if (!text.xpath.empty()) {
    auto xpath = XPath::compile(text.xpath);
    if (!xpath) return xpath.error();
    selector.xpath_ = *xpath;
  }
  auto within = std::exchange(text.within, std::nullopt);
  selector.text_ = std::move(text);
  if (!within) return selector;
  for (const auto& pattern : *within) {
    if (auto fault = check_depth(pattern)) return *fault;
  }
  return selector.within(NameFilter{std::move(*within)});
}

bool Selector::lies_within(const NameFilter& filter) const {
  if (filter.all()) return true;
  if (narrowed_) {
    return std::ranges::all_of(narrowed_->patterns(),
                               [&](auto& one) { return filter.covers(one); });
  }
  return exact() ? filter.admits(text_.topic) : wild() && filter.covers(text_.topic);
}

Selector Selector::within(const NameFilter& filter) const {
  if (lies_within(filter)) return *this;
  auto own = narrowed_ ? *narrowed_ : NameFilter{};
  if (!narrowed_ && !text_.topic.empty()) own = NameFilter{wild() ? Names{text_.topic} : Names{}};
  auto selector = *this;
  selector.narrowed_ = std::make_shared<const NameFilter>(own & filter);
  selector.text_.within = selector.narrowed_->patterns();
  return selector;
}

bool Selector::matches_topic(std::string_view topic) const {
  if (narrowed_) return narrowed_->admits(topic);
  if (!wild()) return text_.topic.empty() || text_.topic == topic;
  const std::string_view whole = text_.topic;
  const bool takes_the_rest = whole[wildcard_at_] == '#';
  if (!topic.starts_with(whole.substr(0, wildcard_at_))) {
    return takes_the_rest && topic == literal_prefix(whole);
  }
  return takes_the_rest || matches_levels(whole.substr(wildcard_at_), topic.substr(wildcard_at_));
}

std::size_t Selector::xpath_cost(const Message& message) const {
  if (!matches_topic(message.topic)) return 1;
  return xpath_->worst_nanos(message.key().meta.size() + message.topic.size()) / kNanosPerStep;
}

bool Selector::covers(const Selector& other) const {
  if (xpath_ || narrowed_) return false;
  if (const auto topic = other.exact()) return matches_topic(*topic);
  return text_.topic.empty() || (wild() && text_.topic == other.text_.topic);
}

std::optional<std::string_view> Selector::exact() const {
  if (wild() || text_.topic.empty()) return std::nullopt;
  return text_.topic;
}

std::vector<std::string_view> Selector::prefixes() const {
  if (narrowed_) return narrowed_->prefixes();
  return {wild() ? literal_prefix(text_.topic) : text_.topic};
}

}  // namespace blaster
