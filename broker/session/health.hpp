#pragma once

#include "broker/session/common/session_context.hpp"

namespace blaster {

Measurements measure(const SessionContext& node);

// Why the node should get no new clients, if it should not.
Fault check_ready(const SessionContext& node);

}  // namespace blaster
