#pragma once

// How records are keyed. This is the store's format: a change needs a migration.
//
//   'd' domain NUL partition(2) section ...   everything that a domain's master owns
//   'o' ...                                   the outbox
//   'm' ...                                   the domains of `cluster/mirror`
//   'n' node                                  what is remembered of a linked node
//   'p' ...                                   the pieces of large messages that are on their way
//   'r' ...                                   replica groups' logs and terms
//   's' ...                                   lasting sessions
//   'x' node NUL ...                          what has come from, and gone to, an xmlBlaster node
//
// Names hold no NUL, and numbers are big-endian, so byte order is their order.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "broker/base/disk.hpp"

namespace blaster {

// Lower-case sections belong to topics and the domain itself, upper-case ones to queues, and
// digits to registries.
namespace section {
constexpr char kLogState = 'h';  // With a number: a leap in the log.
constexpr char kLog = 'l';
constexpr char kTopicKeys = 'm';
constexpr char kTopicRules = 't';
constexpr char kDurables = 'u';
constexpr char kConsumerGroups = 'g';
constexpr char kDedupe = 'k';
constexpr char kProducers = 'p';
constexpr char kHighWaterMarks = 's';
constexpr char kRefusals = 'x';
}  // namespace section

struct DomainId {
  std::string name;
  std::uint32_t partition = 0;

  auto operator<=>(const DomainId&) const = default;
};

std::string domain_prefix(const DomainId& domain);
// The part of a key that names its domain, and that domain.
std::string_view prefix_of(std::string_view key);
DomainId domain_of(std::string_view prefix);
// The domains that have records, in order.
std::vector<DomainId> stored_domains(const RecordSource& records);

// `prefix` followed by the number in eight bytes.
std::string numbered(std::string_view prefix, std::uint64_t number);
// The number in the last eight bytes of a key.
std::uint64_t number_of(std::string_view key);
// All keys that start with `prefix`, which must hold a byte below 0xff.
KeyRange starting_with(std::string prefix);

}  // namespace blaster
