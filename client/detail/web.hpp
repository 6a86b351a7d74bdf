#pragma once

// WebSocket and HTTP: all of the client's use of Beast.

#include <boost/asio/any_io_executor.hpp>

#include "client/detail/reactor.hpp"

namespace blaster::client::detail {

// Its thread is a strand of `executor`. Throws Failure if the options cannot be used.
std::unique_ptr<Reactor> make_reactor(const boost::asio::any_io_executor& executor,
                                      const Options& options);

struct Fetch {
  std::string path;
  std::string body;  // If there is one, the request is a POST.
  Millis longest_pause;
  std::function<void(std::string_view)> write;  // Gets the reply's body, piece by piece.
};

// A blocking HTTP request to the first node that can be reached. Throws Failure.
void fetch(const Options& options, const Fetch& what);

}  // namespace blaster::client::detail
