#pragma once

// Calls that read the topics which a query selects.

#include <functional>
#include <string>
#include <vector>

#include "broker/gateway/socket/call.hpp"
#include "broker/gateway/socket/context.hpp"
#include "broker/gateway/socket/query.hpp"
#include "broker/gateway/socket/session_name.hpp"

namespace blaster::xmlblaster {

// What one call may find, as it goes into one frame. The last message may pass it.
constexpr std::size_t kMaxFoundBytes = 64 * kMiB;

struct Found {
  MessagePtr message;
  std::string log;
};
using FetchDone = std::function<void(std::vector<Found>)>;
using FetchFailed = std::function<void(const Refusal&)>;

// The newest messages of each oid, as the query's `history`, `newest_first` and filters ask. Topics
// with one oid in several domains count as one.
void fetch_history(CoreClient& core, const Query& query, FetchDone done, FetchFailed failed);
// One message of each topic that has any, without its content.
void fetch_topics(CoreClient& core, Query query, FetchDone done, FetchFailed failed);

void get(Context& context, CoreClient& core, const Unit& unit, const CallPtr& call);
void erase(Context& context, CoreClient& core, const SessionName& caller, const Unit& unit,
           const CallPtr& call);

}  // namespace blaster::xmlblaster
