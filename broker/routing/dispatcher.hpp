#pragma once

#include <vector>

#include "broker/domain/command.hpp"

namespace blaster {

// A node's own domain holds the inboxes addressed as `/node/ID/client/USER`. It needs no rule:
// every node that links lead to can be reached. Rights on it are those on the default domain.
constexpr std::string_view kNodeDomainPrefix = "__node/";

// Takes commands to the master of their domain, here or over links.
class Dispatcher {
 public:
  virtual ~Dispatcher() = default;

  // Always answers, perhaps before returning: with the master's reply, `unavailable` at once if
  // there is no upstream to it, or `timeout` if the upstream breaks or stays silent for some
  // seconds beyond the request's `wait`. Commands to one master arrive in the order sent. When a
  // Responder is abandoned while its command waits, the master's is too, within a second or so.
  virtual void call(Command&& command, Responder respond) = 0;

  virtual const std::vector<std::uint32_t>& partitions(std::string_view domain) const = 0;
};

}  // namespace blaster
