#pragma once

#include <map>
#include <memory>

#include "broker/gateway/xmlblaster/call.hpp"
#include "broker/gateway/xmlblaster/context.hpp"

namespace blaster::xmlblaster {

// A connection needs only this header. The folder foreign/ implements it, and builds on this one.
class ForeignCaller;
class ForeignInterests;
class LocalLink;
struct ForeignState;

// This node's login at an xmlBlaster node, over one connection, whichever of the two made that.
// While it is logged in, the core has a link to that node, whose frames become SOCKET calls.
class ForeignLogin {
 public:
  // Told on a later turn that the login has failed or is lost. It may destroy this.
  using Lost = std::function<void(const std::string& problem)>;

  ForeignLogin(std::shared_ptr<ForeignState> state, CallbackChannel& channel, Lost lost);
  ~ForeignLogin();

  const SocketPeer& peer() const;
  bool was_up() const { return was_up_; }
  void note_life();
  void take(const Frame& frame);  // An answer or an update. Throws BrokenStream.

 private:
  void link(bool resumed);
  void lose(std::string_view problem);

  std::shared_ptr<ForeignState> state_;
  Lost lost_;
  std::string problem_;
  bool was_up_ = false;
  std::optional<std::pair<std::string, std::string>> early_update_;  // Its id and body.
  Timer losing_;
  std::unique_ptr<ForeignCaller> caller_;
  ForeignInterests* interests_ = nullptr;
  std::unique_ptr<LocalLink> link_;
};

// The neighbours that may be xmlBlaster nodes.
class ForeignNodes {
 public:
  explicit ForeignNodes(SocketContext& context);

  // Null unless the settings give that node a SOCKET address or a tunnel.
  std::shared_ptr<ForeignState> find(const std::string& id);

 private:
  bool is_gone(const std::string& id) const;
  void drop_gone();  // With their records.

  SocketContext& context_;
  std::map<std::string, std::shared_ptr<ForeignState>> states_;
  Timer tidying_{context_.loop, [this] { drop_gone(); }};
};

}  // namespace blaster::xmlblaster
