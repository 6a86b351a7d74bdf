#pragma once

#include "broker/session/common/session_context.hpp"

namespace blaster {

// Those that the node is master of alone, and those of the groups that it leads.
std::vector<MasterDomains*> own_domains(const SessionContext& node);

Reply hello_reply(const SessionContext& node);

// It names only the domains that the user has some right to, and the links and groups that carry
// them, unless the user is an admin.
Reply status_reply(const SessionContext& node, Actor user);

// `delete` of this queue gives up the writes that wait at this node for the request's domain.
constexpr std::string_view kOutboxQueue = "__sys__outbox";
void discard_outbox(SessionContext& node, const Caller& caller, const Request& request,
                    Responder respond);

}  // namespace blaster
