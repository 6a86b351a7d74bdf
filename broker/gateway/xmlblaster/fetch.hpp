#pragma once

// Calls that read the topics which a query selects.

#include <functional>
#include <string>
#include <vector>

#include "broker/gateway/xmlblaster/call.hpp"
#include "broker/gateway/xmlblaster/context.hpp"

namespace blaster::xmlblaster {

// What one call may find, as it goes into one frame. The last message may pass it.
constexpr std::size_t kMaxFoundBytes = 64 * kMiB;

struct FoundValue {
  Slice message;
  std::string log;
};
using FetchDone = std::function<void(std::vector<FoundValue>)>;
using FetchFailed = std::function<void(const XmlBlasterError&)>;

inline FetchFailed refusing(const SocketCallPtr& call) {
  return [call](const XmlBlasterError& refusal) { call->refuse(refusal); };
}

// The newest messages of each oid, as the query's `history`, `newest_first` and filters ask. Topics
// with one oid in several domains count as one.
void fetch_history(SocketContext& context, CoreCaller& core, const Query& query, FetchDone done,
                   FetchFailed failed);
// One message of each topic that has any, without its content.
void fetch_topics(SocketContext& context, CoreCaller& core, Query query, FetchDone done,
                  FetchFailed failed);

std::string units_of(SocketContext& context, const std::vector<FoundValue>& found);  // For a `get`.

void get(SocketContext& context, CoreCaller& core, const MsgUnit& unit, const SocketCallPtr& call);

}  // namespace blaster::xmlblaster
