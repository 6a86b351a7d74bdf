#pragma once

#include <functional>
#include <vector>

#include "broker/gateway/xmlblaster/context.hpp"

namespace blaster::xmlblaster {

// An xmlBlaster node forgets an update once that is answered, and has no log to read it from again.
// So the answer to a persistent one waits until the sessions here have stored it.
class ForeignReceipts {
 public:
  explicit ForeignReceipts(SocketContext& context) : context_{context} {}

  // For entries that have just been sent over the local link.
  void when_stored(std::function<void()> answer);

 private:
  void store();

  SocketContext& context_;
  std::vector<std::function<void()>> waiting_;
  // Each runs behind one step of the entries' way: the link's flush, the pipe, the readers' turns.
  Timer behind_flush_{context_.loop, [this] { behind_pipe_.soon(); }};
  Timer behind_pipe_{context_.loop, [this] { behind_readers_.in_turn(); }};
  Timer behind_readers_{context_.loop, [this] { store(); }};
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
