#pragma once

// What the requests of a user who has a quota ask of the master's Headroom.

#include "broker/base/headroom.hpp"
#include "broker/domain/queues/queue_engine.hpp"
#include "broker/log/topic_log.hpp"

namespace blaster {

// They need no ration, whatever their topics. This looks at none of them.
bool has_room_to_spare(const DomainContext& context, const TopicLog& log, const Slice& publishes);
// For one `publish`.
Fault take_ration(const DomainContext& context, const TopicLog& log, const Slice& publish);
// For one `enqueue` or `send`.
Fault take_ration(const DomainContext& context, const QueueEngine& work, const Slice& write);
Fault take_ration(const DomainContext& context, const QueueEngine& work, const Command& command);

}  // namespace blaster
