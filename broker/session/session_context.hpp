#pragma once

#include "broker/forward/writes.hpp"

namespace blaster {

namespace work {
class QueueProxy;
}

struct SessionContext : ForwardContext {
  work::QueueProxy* queue_proxy = nullptr;
  std::size_t partition_turn = 0;  // Shared, so that one-off clients spread their jobs too.
  // One connection at a time gathers its writes here, so an idle one holds no buffers.
  BlockBuilder gathered;
  ByteBuffer headers;
  ByteBuffer extras;
};

}  // namespace blaster
