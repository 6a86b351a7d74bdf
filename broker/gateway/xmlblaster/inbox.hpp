#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>

#include "broker/gateway/xmlblaster/delivery_queue.hpp"

namespace blaster::xmlblaster {

// Receives what the core's `send` brings for one login, while that has a SOCKET session to take it.
// Each message stays leased, and so on disk, until a session has dealt with it.
class Inbox {
 public:
  // Returns false if there is no room for the update yet.
  using Distribute = std::function<bool(const Update&)>;

  Inbox(SocketContext& context, const std::string& login, Distribute distribute);
  ~Inbox();

 private:
  void listen(const std::string& login, std::optional<std::string> domain);
  void take(const Event& event);
  void distribute();
  void release(const std::string& receipt, bool handled);
  bool congested() const;

  SocketContext& context_;
  Distribute distribute_;
  std::list<Update> waiting_;
  Timer distributing_;
  Lifetime lifetime_;
  CoreClient core_;
};

}  // namespace blaster::xmlblaster
