#pragma once

#include "broker/link/message_codec.hpp"
#include "broker/session/common/session_context.hpp"
#include "broker/session/groups/membership.hpp"

namespace blaster {

// From below. `id` names the membership on this link, here and in the frames that follow. A `share`
// frame has it as a varint, and then messages.
struct JoinFrame {
  std::uint64_t id = 0;
  JoinTerms terms;

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "terms", self.terms);
  }
};

// From below.
struct FlowFrame {
  std::uint64_t id = 0;
  SeqRanges confirmed;
  bool paused = false;
  bool left = false;
  bool orderly = false;

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "confirmed", self.confirmed);
    visit(3, "paused", self.paused);
    visit(4, "left", self.left);
    visit(5, "orderly", self.orderly);
  }
};

// From above: it has joined a group of this log, has a gap, or is expelled.
struct MembershipFrame {
  std::uint64_t id = 0;
  std::string log;
  std::optional<ControlFrame> gap;
  Fault error;

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "log", self.log);
    visit(3, "gap", self.gap);
    visit(4, "error", self.error);
  }
};

// The members of consumer groups that one link carries, either way. The peer's are served within
// the rights of its login.
class GroupLink final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::join, FrameKind::flow, FrameKind::membership,
                                      FrameKind::share};
  GroupLink(SessionContext& node, Link& link);
  ~GroupLink() override;

  // Returns its id. It must leave before the link goes, as it does when its upstream changes.
  std::uint64_t join(Membership& membership, JoinTerms terms);
  void report(const FlowFrame& flow);
  Membership* placed(std::uint64_t id) const { return find_or_default(placed_, id); }

  std::function<void(std::uint64_t member, const Slice& requests)> pass_requests;

 private:
  class PeerMember;

  void receive(FrameKind kind, binary::Input body) override;
  void reloaded() override;
  void close() override;
  Fault serve(JoinFrame frame);
  void hear(const FlowFrame& flow);
  void hear(const MembershipFrame& frame) const;
  void take_share(binary::Input body);

  SessionContext& node_;
  Link& link_;
  MessageEncoder encoder_;
  MessageDecoder decoder_;
  std::uint64_t last_id_ = 0;
  absl::flat_hash_map<std::uint64_t, Membership*> placed_;
  std::map<std::uint64_t, std::unique_ptr<PeerMember>> served_;
};

}  // namespace blaster
