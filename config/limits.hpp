#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>

namespace blaster {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr std::size_t kGiB = 1024 * kMiB;

// Bounds that no setting changes.
constexpr std::size_t kMaxNameBytes = 1024;  // A domain, topic, queue, user, key, id and the like.
constexpr std::size_t kMaxPageItems = 10'000;  // A `limit`, a `max`, or a list in a request.
constexpr std::size_t kPageBytes = 4 * kMiB;   // A page ends with the item that passes this.
constexpr std::size_t kMaxNesting = 32;        // JSON, XML and registry queries.
constexpr std::size_t kMaxXPathBytes = 4 * kKiB;
constexpr std::ptrdiff_t kMaxPatternLevels = 64;

// What one user, or one address, may use. 0 is no limit.
struct Quota {
  std::size_t connections = 0;
  std::size_t subscriptions = 0;
  std::size_t rate = 0;  // Requests a second.

  bool operator==(const Quota&) const = default;
};

constexpr std::size_t kDefaultMetaBytes = 64 * kKiB;

// The `limits/*` settings, and the retention of topics and logs.
struct Limits {
  std::size_t message_bytes = 16 * kMiB;
  std::size_t meta_bytes = kDefaultMetaBytes;
  std::size_t header_bytes = 64 * kKiB;       // A message's headers together.
  std::size_t durable_bytes = 8 * kGiB;       // Log that one durable subscription may hold back.
  std::size_t log_memory_bytes = 128 * kMiB;  // Recent messages of all logs and caches.
  std::size_t value_bytes = 2 * kGiB;         // Topics' kept values, all domains together.
  std::size_t input_bytes = 1 * kGiB;         // Partly received requests, all connections together.
  std::size_t output_bytes = 512 * kMiB;      // What clients have yet to read, all together.
  std::size_t connections = 50'000;
  std::size_t pending_logins = 30'000;  // Connections that have not logged in yet.
  std::size_t handshake_millis = 10'000;
  std::size_t domains = 10'000;
  std::size_t topics = 5'000'000;         // On the node.
  std::size_t subscriptions = 1'000'000;  // On the node.
  std::size_t connection_subscriptions = 200'000;
  std::size_t xpath_subscriptions = 1'000;  // On the node: each is tried against every new key.
  std::size_t durables = 10'000;            // In a domain, as are those below.
  std::size_t queues = 500'000;             // Also elections and inboxes.
  std::size_t jobs = 100'000'000;
  std::size_t waiting_pulls = 100'000;
  std::size_t registry_ids = 100'000'000;

  std::size_t history = 10;            // `queue/history/maxEntries`
  std::size_t log_messages = 100'000;  // `log/maxMessages`
  std::size_t log_bytes = 1 * kGiB;    // `log/maxBytes`
  std::size_t dedupe_keys = 100'000;   // `log/dedupeKeys`
  std::size_t log_millis = 0;          // `log/maxAge`; 0 for no bound.

  // All limits once more, for each domain that has some of the last five for itself.
  std::shared_ptr<const std::map<std::string, Limits>> by_domain;
  const Limits& of(const std::string& domain) const {
    return by_domain && by_domain->contains(domain) ? by_domain->at(domain) : *this;
  }
};

}  // namespace blaster
