#pragma once

#include "broker/gateway/xmlblaster/commands.hpp"

namespace blaster::xmlblaster {

// A `get` of `callbackQueueEntries`, `subjectQueueEntries` or `historyQueueEntries`, on which the
// libraries build receive() and request(). While it waits, its connection serves other calls.
// `topic` is for the last of the three. Throws XmlBlasterError.
void read_queue(const CommandScope& scope, const CommandKey& key, const Query& topic,
                std::string_view qos, const SocketCallPtr& call);

}  // namespace blaster::xmlblaster
