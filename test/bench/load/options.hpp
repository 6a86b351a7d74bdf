#pragma once

#include <cstddef>
#include <string>

namespace blaster::bench {

// What to run. On the command line each member is NAME=VALUE. All servers are on 127.0.0.1.
struct Options {
  std::string work;      // stream, jobs or idle
  std::string protocol;  // json, bin, socket, nats, mqtt or beanstalk
  std::size_t port = 0;
  std::size_t receiver_port = 0;  // Where subscribers connect, if not to `port`.
  std::string ca;                 // A PEM file; turns TLS on.
  std::string domain;
  std::size_t replicas = 1;  // Of a JetStream stream.

  std::size_t warm_millis = 500;
  std::size_t millis = 1000;
  std::size_t bytes = 128;
  std::size_t window = 8192;  // Messages sent and not yet delivered, or jobs not yet finished.
  std::size_t per_frame = 1;  // Above 1, Blaster is also asked to batch what it sends.
  std::size_t persistent = 0;
  std::size_t unlike = 0;  // 1: in JSON, each publish has another priority than the last.
  std::size_t subscribers = 1;
  std::size_t topics = 1;  // Above 1, all get a value first, and subscribers use a wildcard.
  std::size_t others = 0;  // Subscriptions, queues or connections that take no part.
};

}  // namespace blaster::bench
