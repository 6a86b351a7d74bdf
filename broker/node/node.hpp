#pragma once

#include "broker/base/loop.hpp"
#include "broker/etcd/etcd.hpp"
#include "broker/gateway/gateway.hpp"
#include "broker/node/process_host.hpp"

namespace blaster {

// A node's parts, put together, and its life from start to signal.
class Node {
 public:
  // `arguments` are read again at each reload.
  Node(ProcessHost& host, Names arguments);

  // Serves until told to stop. Throws Damaged if the store is.
  Fault run(Config config);

 private:
  Fault start(Config config);
  void announce();
  void on_signal(int signal);
  Fault reload();
  void stop();

  ProcessHost& host_;
  Names arguments_;
  Loop loop_;
  Reactor reactor_;
  Credentials credentials_;
  std::unique_ptr<SqliteDisk> disk_;
  std::unique_ptr<Etcd> etcd_;
  std::unique_ptr<Broker> broker_;
  std::unique_ptr<Gateway> gateway_;
  bool stopping_ = false;
};

}  // namespace blaster
