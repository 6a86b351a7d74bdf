#pragma once

#include <list>

#include "broker/gateway/xmlblaster/user_session.hpp"

namespace blaster::xmlblaster {

// Receives what the core's `send` brings for one login, while that has a SOCKET session to take it
// or a call that reads it. Each message stays leased, and so on disk, until one has dealt with it.
class Inbox {
 public:
  // Returns false if the update has nowhere to go yet.
  using Distribute = std::function<bool(const Pending&)>;

  Inbox(SocketContext& context, const std::string& login, Distribute distribute);
  ~Inbox();  // Leases that are still out end with its connection to the core.

  // Has up to that many wait here while the call lasts, and wakes it as they come.
  void gather_for(std::weak_ptr<WaitingCall> call, std::size_t most);
  std::list<Pending>& waiting() { return waiting_; }  // Oldest first.
  bool full() const;
  void taken() { core_.resume(); }  // From waiting().

 private:
  void listen(const std::string& login, std::optional<std::string> domain);
  void take(const Event& event);
  bool has_enough() const;
  void distribute();
  void release(const std::string& receipt, bool handled);

  SocketContext& context_;
  Distribute distribute_;
  std::list<Pending> waiting_;
  std::vector<std::pair<std::weak_ptr<WaitingCall>, std::size_t>> readers_;
  Timer distributing_{context_.loop, [this] { distribute(); }};
  Lifetime lifetime_;
  CoreClient core_;
};

}  // namespace blaster::xmlblaster
