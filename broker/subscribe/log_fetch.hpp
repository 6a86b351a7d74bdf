#pragma once

// Reading a page of a log from its master, for a reader that a mirror cannot serve.

#include <absl/functional/function_ref.h>

#include "broker/subscribe/interest.hpp"

namespace blaster {

void fetch_log(SubscribeContext& node, Upstream& upstream, const TopicLog& mirror,
               const Selector& selector, const LogQuery& query, Call call,
               const Responder& respond);
Result<LogPage> page_of(const Reply& reply);

// Answers an Op::read_log from something that is no TopicLog. Throws binary::Malformed.
Reply answer_log_fetch(const Call& call,
                       absl::FunctionRef<Result<LogPage>(const Selector&, const LogQuery&)> read);
// Answers an Op::read_log here, or passes it on towards the master.
void serve_log_fetch(SubscribeContext& node, Call&& call, const Responder& respond);

}  // namespace blaster
