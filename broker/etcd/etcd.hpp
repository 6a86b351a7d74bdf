#pragma once

#include <functional>
#include <memory>

#include "broker/replica/coordinator.hpp"
#include "client/wire/types.hpp"

namespace boost::asio {
class io_context;
namespace ssl {
class context;
}
}  // namespace boost::asio

namespace blaster {

struct EtcdHooks {
  // Runs a task in a turn of the core. Called on the thread of the io_context.
  std::function<void(std::function<void()>)> post;
  // For each new https connection: whom to trust, and the node's own certificate if it has one.
  std::function<std::shared_ptr<boost::asio::ssl::context>()> tls;
};

// Groups' records in etcd, under /blaster/groups/, through its JSON gateway. It connects on first
// use, keeps its connections, and moves on to the next URL when one fails.
class Etcd : public Coordinator {
 public:
  static std::unique_ptr<Etcd> create(boost::asio::io_context& io, EtcdHooks hooks);

  // http://HOST:PORT or https://HOST:PORT. While there are none, every call fails and says so.
  virtual void set_urls(const Names& urls) = 0;
};

}  // namespace blaster
