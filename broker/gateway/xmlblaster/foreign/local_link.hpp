#pragma once

#include <functional>
#include <memory>

#include "broker/core/broker.hpp"
#include "broker/link/link.hpp"

namespace blaster::xmlblaster {

// A link from this node's core to a part of its own process, which stands in for a peer. So all
// that the core does for a master that it links to, outbox and mirrors included, serves that peer
// too.
class LocalLink {
 public:
  // `equip` adds the services of the far end. `closed` must not destroy this at once.
  LocalLink(Loop& loop, Broker& broker, const std::string& peer, std::function<void(Link&)> equip,
            std::function<void(std::string_view reason)> closed);
  ~LocalLink();

 private:
  struct Ends;
  std::unique_ptr<Ends> ends_;
};

}  // namespace blaster::xmlblaster
