#pragma once

#include "broker/session/common/session_context.hpp"

namespace blaster {

// Those that the node is master of alone, and those of the groups that it leads.
std::vector<MasterDomains*> own_domains(const SessionContext& node);

Reply hello_reply(const SessionContext& node);

// It names only the domains that the user has some right to, and the links and groups that carry
// them, unless the user is an admin.
Reply status_reply(const SessionContext& node, Actor user);

}  // namespace blaster
