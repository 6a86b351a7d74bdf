#include <fmt/core.h>

#include "config/socket_settings.hpp"
#include "config/text.hpp"
#include "config/xml/element.hpp"

namespace blaster {
namespace {

constexpr std::array<std::string_view, 3> kActionNames{"send", "queue", "destroy"};

Result<DispatchAction> dispatch_action(std::string_view written) {
  DispatchAction action;
  int kinds = 0;
  for (auto rest = written; !rest.empty();) {
    const auto comma = std::min(rest.find(','), rest.size());
    const auto word = text::lower(text::trim(rest.substr(0, comma)));
    rest.remove_prefix(std::min(comma + 1, rest.size()));
    if (word == "notifysender") {
      action.notify_sender = true;
      continue;
    }
    const auto* const name = std::ranges::find(kActionNames, word);
    kinds += name == kActionNames.end() ? 2 : 1;
    action.kind = static_cast<DispatchAction::Kind>(name - kActionNames.begin());
  }
  if (kinds == 1) return action;
  return Error{Code::bad_request,
               fmt::format("'{}' is no action; write send, queue or destroy, perhaps followed by "
                           "',notifySender'",
                           written)};
}

Fault read_action(const xml::Element& element, DispatchActions& actions) {
  const auto action = dispatch_action(element.attribute_or("do"));
  if (!action) return action.error();
  const auto range = text::trim(element.attribute_or("ifPriority"));
  const auto dash = range.find('-');
  const auto first = priority_named(text::trim(range.substr(0, dash)));
  const auto end = dash == std::string_view::npos ? range : text::trim(range.substr(dash + 1));
  const auto last = priority_named(end.empty() ? "9" : end);
  if (!first || !last) {
    return Error{Code::bad_request,
                 fmt::format("ifPriority='{}': write a priority from 0 to 9, or a range such as "
                             "3-7",
                             range)};
  }
  const auto [low, high] = std::minmax(*first, *last);
  std::fill(actions.begin() + low, actions.begin() + high + 1, *action);
  return std::nullopt;
}

Result<DispatchActions> read_actions(const xml::Element& element, std::string_view usual) {
  const auto fallback = dispatch_action(element.attribute_or("defaultAction", usual));
  if (!fallback) return fallback.error();
  DispatchActions actions;
  actions.fill(*fallback);
  for (const auto& child : element.children) {
    if (auto fault = child.is("action") ? read_action(child, actions) : Fault{}) return *fault;
  }
  return actions;
}

}  // namespace

std::optional<std::int32_t> priority_named(std::string_view text) {
  constexpr std::array<std::string_view, 10> kNames = {"MIN",  "MIN1",  "MIN2", "LOW",   "LOW4",
                                                       "NORM", "NORM6", "HIGH", "HIGH8", "MAX"};
  for (std::int32_t priority = 0; const auto name : kNames) {
    if (text::same_letters(text, name) || text == std::to_string(priority)) return priority;
    ++priority;
  }
  return std::nullopt;
}

bool is_plugin(std::string_view written, std::string_view type) {
  const auto name = text::trim(written.substr(0, written.find(',')));
  return text::same_letters(name.empty() ? "undef" : name, type);
}

std::string DispatchAction::text() const {
  return std::string{kActionNames.at(static_cast<std::size_t>(kind))} +
         (notify_sender ? ",notifySender" : "");
}

Result<DispatchRules> DispatchRules::parse(std::string_view markup) {
  const auto root = xml::parse(markup);
  if (!root) return root.error();
  if (!root->is("msgDispatch")) return Error{Code::bad_request, "put the rules in <msgDispatch>"};
  const auto usual = root->attribute_or("defaultAction", "send");
  const auto otherwise = read_actions(*root, usual);
  if (!otherwise) return otherwise.error();
  DispatchRules rules{.otherwise = *otherwise};
  for (const auto& status : root->children) {
    if (!status.is("onStatus")) continue;
    const auto actions = read_actions(status, usual);
    if (!actions) return actions.error();
    if (text::same_letters(status.attribute_or("connectionState"), "polling")) {
      rules.polling = *actions;
    }
    const auto oid = status.attribute_or("oid");
    if (!oid.empty() && std::ranges::count(rules.oids, oid) == 0) rules.oids.emplace_back(oid);
    const auto* content = status.attribute("content");
    if (content == nullptr) continue;
    rules.statuses.push_back({*content, *actions});
    if (*content == root->attribute_or("defaultStatus")) rules.otherwise = *actions;
  }
  return rules;
}

}  // namespace blaster
