#pragma once

#include "broker/gateway/xmlblaster/foreign/interests.hpp"

namespace blaster::xmlblaster {

// Makes this node's calls at an xmlBlaster node, and brings back the answers.
class ForeignCalls final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::call};
  ForeignCalls(ForeignState& state, Link& link) : state_{state}, link_{link} {}

 private:
  void receive(FrameKind kind, binary::Input body) override;
  void get(const Call& call);
  void erase(const Call& call);
  void answer(std::uint64_t call, const Reply& reply);

  ForeignState& state_;
  Link& link_;
  std::size_t open_calls_ = 0;
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
