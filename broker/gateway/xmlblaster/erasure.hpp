#pragma once

#include "broker/gateway/xmlblaster/call.hpp"
#include "broker/gateway/xmlblaster/context.hpp"
#include "broker/gateway/xmlblaster/session_name.hpp"

namespace blaster::xmlblaster {

// An `erase` of the topics that a query selects, or of their histories. Throws XmlBlasterError.
void erase(SocketContext& context, CoreCaller& core, const SessionName& caller, const MsgUnit& unit,
           const SocketCallPtr& call);

}  // namespace blaster::xmlblaster
