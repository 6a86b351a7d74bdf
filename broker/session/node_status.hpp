#pragma once

#include "broker/session/session_context.hpp"

namespace blaster {

Reply hello_reply(const SessionContext& node);

// It names only the domains that the user has some right to, and the links and groups that carry
// them, unless the user is an admin.
Reply status_reply(const SessionContext& node, const std::string& user);

// `delete` of this queue gives up the writes that wait at this node for the request's domain.
constexpr std::string_view kOutboxQueue = "__sys__outbox";
void discard_outbox(SessionContext& node, const std::string& user, const Request& request,
                    Responder respond);

}  // namespace blaster
