#pragma once

#include <cstddef>
#include <string>

namespace blaster::bench {

// What to run. On the command line each member is NAME=VALUE. All servers are on 127.0.0.1.
struct Options {
  std::string work;             // stream, requests, jobs, browsers or idle
  std::string protocol;         // json, bin, socket, nats, mqtt, mqtt-ws or beanstalk
  std::string sender_protocol;  // If not `protocol`; may also be http.
  std::size_t port = 0;
  std::size_t receiver_port = 0;  // Where subscribers connect, if not to `port`.
  std::size_t witness_port = 0;   // Where one more subscriber, not counted in the rate, connects.
  std::string ca;                 // A PEM file; turns TLS on.
  std::string domain;
  std::string token;         // A JSON client's own line of `tokens`; not an option.
  std::string tokens;        // For work=browsers, a file with one for each connection.
  std::size_t replicas = 1;  // Of a JetStream stream.

  std::size_t warm_millis = 500;
  std::size_t millis = 1000;
  std::size_t bytes = 128;
  std::size_t window = 8192;  // Messages sent and not yet delivered, or jobs not yet finished.
  std::size_t per_frame = 1;  // Above 1, Blaster is also asked to batch what it sends.
  std::size_t senders = 1;    // Above 1, each has one confirmed publish in flight.
  std::size_t subscribers = 1;
  std::size_t workers = 1;    // Above 1, each has a connection and holds one job at a time.
  std::size_t blocked = 0;    // Jobs of the measured queue that wait behind 1,000 busy keys.
  std::size_t members = 0;    // Of a group, which is the one subscriber.
  std::size_t topics = 1000;  // All get a value before the warm-up.
  std::size_t others = 0;     // Subscriptions, queues or connections that take no part.

  // Each of these is 0 or 1.
  std::size_t confirmed = 0;   // Each publish is answered.
  std::size_t persistent = 0;  // Each is stored, and then answered.
  std::size_t ordered = 0;     // The group keeps each topic with one member.
  std::size_t header = 0;      // Each has a header with a value of its own.
  std::size_t meta = 0;        // Each has its topic's XML.
  std::size_t mixed = 0;  // Size (`bytes` on average), headers, priority and ttl vary at random.
  std::size_t plain = 0;  // Payloads are letters and digits, not JSON text.
  std::size_t world = 0;  // Their strings are in many scripts, not ASCII.
};

}  // namespace blaster::bench
