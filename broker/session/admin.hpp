#pragma once

#include "broker/session/common/session_context.hpp"

namespace blaster {

// `disconnect`, and a `list` of connections or sessions. They concern this node alone.
bool is_about_clients(const Request& request);
Reply administer_clients(SessionContext& node, const Caller& caller, const Request& request);

// `delete` of this queue gives up the writes that wait at this node for the request's domain.
constexpr std::string_view kOutboxQueue = "__sys__outbox";
void discard_outbox(SessionContext& node, const Caller& caller, const Request& request,
                    Responder respond);

}  // namespace blaster
