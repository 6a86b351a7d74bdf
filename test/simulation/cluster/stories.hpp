#pragma once

// What the stories about links and outboxes look at.

#include "broker/base/keys.hpp"
#include "test/simulation/sim/stories.hpp"

namespace blaster::test {

inline LinkStatus link_at(SimNode& node, const std::string& peer) {
  const auto links = node.status().links.value();
  const auto found = std::ranges::find(links, peer, &LinkStatus::node);
  BOOST_TEST_REQUIRE((found != links.end()), node.name << " lists no link to " << peer);
  return *found;
}

inline std::size_t outbox_rows(const SimNode& node) { return node.disk->count(starting_with("o")); }

// The payloads of a `get`, page after page.
inline std::string all_pages(SimClient& client, const std::string& fields) {
  std::vector<Event> seen;
  for (std::optional<std::string> page{""}; page;) {
    const auto reply = client.call("get", fields + ',' + field("page", *page));
    std::ranges::copy(reply.messages.value(), std::back_inserter(seen));
    page = reply.next;
  }
  return payloads(seen);
}

}  // namespace blaster::test
