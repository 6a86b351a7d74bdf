#pragma once

#include "broker/routing/calls.hpp"

// Where rules on content split a domain, each of its masters keeps a position for a durable
// subscription, in its own log. No node need know them all, since a relay may split it further.
namespace blaster::split_durables {

// An Op::open_durable that names no `log` makes no position in such a domain. Its answer has one of
// these as `state`, and the subscription then opens each log by name.
constexpr std::string_view kResumed = "resumed";  // Some master has a position for it.
constexpr std::string_view kNew = "new";          // None has.
constexpr std::string_view kUnsure = "unsure";    // None of those that are in reach has.

// The ways to the masters that a request on durable subscriptions concerns; none for other
// requests, or where no rule on content applies.
std::vector<Branch> branches(RoutingContext& node, const Request& request);

// Answers as soon as one master's word settles it, so that a silent one holds up no other.
void call(RoutingContext& node, const std::vector<Branch>& branches, Call call, Responder respond);

}  // namespace blaster::split_durables
