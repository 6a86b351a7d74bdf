#pragma once

#include <map>

#include "broker/link/link.hpp"
#include "broker/routing/routing_context.hpp"

namespace blaster {

// Tells masters that the peer is alive while its own keep-alives are stuck behind other bytes, as
// when a line has suddenly become much slower. Those bytes prove as much.
//
// It speaks only to the masters that the peer has been reporting to, and stops at the first pause
// in the link's work, since nothing can be stuck then.
class KeepAliveStandIn {
 public:
  KeepAliveStandIn(RoutingContext& node, const Link& link) : node_{node}, link_{link} {}

  // For each call that the peer has the right to make.
  void note(const Call& call);
  void stop() { reported_.clear(); }

 private:
  using Audience = std::pair<Op, DomainId>;

  Duration period() const;
  void speak();
  void report_to(const Audience& audience);

  RoutingContext& node_;
  const Link& link_;
  std::map<Audience, Instant> reported_;  // When the peer last did.
  Timer timer_{node_.loop, [this] { speak(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
