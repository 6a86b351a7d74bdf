#pragma once

#include <functional>
#include <memory>

#include "broker/net/reactor.hpp"
#include "broker/net/tls.hpp"
#include "broker/replica/coordinator.hpp"

namespace blaster {

// Groups' records in etcd, under /blaster/groups/, through its JSON gateway. It connects on first
// use, keeps its connections, and moves on to the next URL when one fails.
class Etcd : public Coordinator {
 public:
  // `tls` gives the present context for each new https connection.
  static std::unique_ptr<Etcd> create(Reactor& reactor,
                                      std::function<std::shared_ptr<const TlsContext>()> tls);

  // As Config::etcd has them, checked. While there are none, every call fails and says so.
  virtual void set_urls(const Names& urls) = 0;
};

}  // namespace blaster
