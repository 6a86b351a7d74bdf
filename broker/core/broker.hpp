#pragma once

#include <functional>
#include <memory>
#include <string>

#include "broker/access/policy.hpp"
#include "broker/base/disk.hpp"
#include "broker/base/loop.hpp"
#include "broker/link/transport.hpp"
#include "broker/session/common/measurements.hpp"
#include "broker/session/common/ports.hpp"

namespace blaster {

class Calls;
class Coordinator;
class Journal;
class LogMemory;
class MessageAges;
class Router;
class Sessions;

// One node's core, whole and without I/O. Connections and link ends must be destroyed before it.
class Broker {
 public:
  // Recovers from the disk; throws Damaged if that cannot be done. `coordinator` may be null
  // unless this node is a member of a group.
  Broker(Loop& loop, Disk& disk, Coordinator* coordinator, Config config, Policy policy);
  ~Broker();

  std::unique_ptr<RequestSink> open_connection(ClientSink& client, Login login);
  Sessions& sessions();  // For a client whose state outlives its connection.
  Journal& journal();    // The node's own store, for a gateway's records; see keys.hpp.
  LogMemory& log_memory();
  MessageAges& message_ages();
  Calls& calls();                                 // For the ops that no client may send.
  std::size_t inbox_size(std::string_view user);  // Of `/node/ID/client/USER`, at this node.

  // `peer` has logged in and may link as a node; `dialled` says that this node made the call.
  std::unique_ptr<LinkReceiver> open_link(LinkTransport& transport, const std::string& peer,
                                          bool dialled);
  bool has_link_to(const std::string& node) const;
  bool reaches(const std::string& node) const;  // By a link, or by a linked node's word.
  // Why a dial failed, for `status`.
  void report_dial_failure(const std::string& peer, const std::string& problem);
  // Bytes that a link's connection moved, framing included, for `status`.
  void count_link_bytes(const std::string& peer, std::size_t in, std::size_t out);

  void set_connection_table(ConnectionTable* connections);
  // A request that a gateway has refused by itself, for measurements().
  void count_refusal(Code code);
  Measurements measurements() const;
  Fault check_ready() const;

  // Takes new settings without dropping clients, or refuses them whole.
  Fault reload(Config config, Policy policy);
  const Config& config() const;
  const Policy& policy() const;
  const Router& router() const;

  // Refuses new requests, hands over the groups that it leads, answers what it has accepted and
  // syncs what it holds; then calls `done`, within a few seconds.
  void drain(std::function<void()> done);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace blaster
