#pragma once

#include <deque>

#include "broker/session/ports.hpp"
#include "broker/session/work/proxy_context.hpp"

namespace blaster::work {

// Brings a connection the messages of its user's inbox in one domain, by long polls. It asks for no
// more while the client is congested; the master bounds how many are out and not yet done.
class InboxReader {
 public:
  InboxReader(const QueueProxyContext& context, ClientSink& client, Command poll);

  void drained() { timer_.soon(); }
  // Tells the client that nothing more will come.
  void end(const Error& reason);
  bool ended() const { return ended_; }

 private:
  void act();
  void take(Reply&& reply);

  const QueueProxyContext& context_;
  ClientSink& client_;
  Command poll_;
  std::deque<Job> fetched_;
  bool out_ = false;
  bool ended_ = false;
  Timer timer_;
  Lifetime lifetime_;
};

}  // namespace blaster::work
