#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "broker/core/broker.hpp"
#include "test/support/memory_disk.hpp"
#include "test/support/read_requests.hpp"
#include "test/support/seeded_host.hpp"

namespace blaster::test {

// A node's real core, with a client and a link to the other of two nodes: heron, the master of
// domain A, and frodo, the master of B.
class FuzzNode final : private ClientSink, private LinkTransport {
 public:
  explicit FuzzNode(const std::string& id = "heron");

  // Hands in the requests of one WebSocket message.
  void serve(std::string_view message, Syntax syntax);

  void receive_from_link(std::string_view bytes);
  std::string take_link_output() { return std::exchange(link_output_, {}); }

  // Runs what is pending, and syncs the disk, while `step` passes in each of a few turns.
  void settle(Duration step = Millis{1});

  Loop& loop() { return loop_; }
  Broker& broker() { return broker_; }

 private:
  // What a node would send must be readable by a client.
  void reply(const Reply& reply) override;
  void notify(const Event& event) override;
  void deliver(const Delivery& /*delivery*/) override {}
  bool congested() const override { return false; }
  void pause(bool /*paused*/) override {}
  void dismiss(const Error& /*reason*/) override {}

  void send(std::string_view bytes) override { link_output_ += bytes; }
  std::size_t backlog() const override { return 0; }
  void close(std::string_view /*reason*/) override { link_closed_ = true; }

  SeededHost host_{1};
  Loop loop_{host_};
  MemoryDisk disk_;
  std::string link_output_;
  bool link_closed_ = false;
  Broker broker_;
  std::unique_ptr<RequestSink> session_;
  std::unique_ptr<LinkReceiver> link_;
};

}  // namespace blaster::test
