#include "broker/session/groups/group_link.hpp"

#include "broker/link/send_queue.hpp"
#include "broker/subscribe/gap_frame.hpp"

namespace blaster {

// A member whose client is at the peer, or beyond it. Once expelled it stays until the peer leaves.
class GroupLink::PeerMember final : GroupMember, SendQueue::Sender {
 public:
  PeerMember(GroupLink& owner, std::uint64_t id, const JoinTerms& terms)
      : owner_{owner},
        id_{id},
        place_{.domain = terms.domain, .group = terms.group},
        rights_{peer_rights()},
        membership_{owner.node_, Membership::upstream_for(owner.node_, terms), *this} {}

  void join(JoinTerms terms) {
    terms.readable = TopicBounds::of(terms.readable.filter() & rights_);
    membership_.join(std::move(terms));
  }

  void hear(const FlowFrame& flow) {
    membership_.confirm(flow.confirmed);
    if (flow.left) return membership_.leave(flow.orderly);
    if (std::exchange(paused_, flow.paused) == flow.paused) return;
    paused_ ? membership_.pause() : membership_.drained();
  }

  void reloaded() {
    const auto& upstream = Membership::upstream_for(owner_.node_, place_);
    const auto split =
        owner_.node_.upstreams->check_one_master(place_.domain, place_.group.selector);
    if (!split && &upstream == &membership_.upstream() && rights_ == peer_rights()) return;
    membership_.leave(false);
    expel({Code::unavailable, owner_.node_.self() + "'s routes or rights have changed"});
  }

 private:
  NameFilter peer_rights() const {
    return owner_.node_.names(owner_.link_.peer(), Right::read, place_.domain);
  }
  void tell(const MembershipFrame& frame) { queue_.push(FrameKind::membership, frame); }

  void joined(const std::string& log) override {
    open_ = true;
    tell({.id = id_, .log = log});
  }
  bool can_take() override { return open_ && !paused_ && queue_.empty(); }
  void deliver(const Slice& entries) override { queue_.push(FrameKind::share, id_, entries); }
  void ask(const Slice& requests) override { owner_.pass_requests(id_, requests); }
  void lose(const Gap& gap) override { tell({.id = id_, .gap = gap_frame(0, gap)}); }
  void expel(const Error& reason) override {
    open_ = false;
    tell({.id = id_, .error = reason});
  }

  void send_frame(FrameKind kind, std::uint64_t id, Slice& entries) override {
    owner_.link_.send_with(kind, [&](std::string& out) {
      binary::put_varint(out, id);
      out.append(owner_.encoder_.encode(entries, owner_.link_.fast()));
    });
  }
  void emptied() override {
    if (!paused_) membership_.drained();
  }

  GroupLink& owner_;
  std::uint64_t id_;
  JoinTerms place_;  // Only what chooses its upstream.
  NameFilter rights_;
  bool open_ = false;
  bool paused_ = false;
  SendQueue queue_{owner_.link_, Flow::delivery, *this};
  Membership membership_;
};

GroupLink::GroupLink(SessionContext& node, Link& link) : node_{node}, link_{link} {}
GroupLink::~GroupLink() = default;

std::uint64_t GroupLink::join(Membership& membership, JoinTerms terms) {
  placed_[++last_id_] = &membership;
  link_.send(FrameKind::join, JoinFrame{last_id_, std::move(terms)});
  return last_id_;
}

void GroupLink::report(const FlowFrame& flow) {
  if (flow.left) placed_.erase(flow.id);
  link_.send(FrameKind::flow, flow);
}

// What names a membership that has been given up was already on its way: no fault.
void GroupLink::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::share) return take_share(body);
  if (kind == FrameKind::flow) return hear(binary::decode<FlowFrame>(body.rest()));
  if (kind == FrameKind::membership) return hear(binary::decode<MembershipFrame>(body.rest()));
  auto frame = binary::decode<JoinFrame>(body.rest());
  const auto id = frame.id;
  if (auto fault = serve(std::move(frame))) {
    link_.send(FrameKind::membership, MembershipFrame{.id = id, .error = std::move(fault)});
  }
}

Fault GroupLink::serve(JoinFrame frame) {
  auto& terms = frame.terms;
  if (served_.contains(frame.id) || terms.route.empty()) {
    throw binary::Malformed{"a group's member has joined twice, or from nowhere"};
  }
  if (auto fault = check_domain(terms.domain)) return fault;
  if (auto fault = check_terms(terms)) return fault;
  if (auto fault = node_.check(link_.peer(), Right::read, terms.domain)) return fault;
  if (served_.size() >= node_.config.limits.subscriptions) {
    return Error{Code::full, node_.self() + " has too many members of groups from " + link_.peer() +
                                 "; raise limits/subscriptions"};
  }
  terms.since = node_.time_from_peer(terms.since).time_since_epoch().count();
  auto& member = served_[frame.id] = std::make_unique<PeerMember>(*this, frame.id, terms);
  member->join(std::move(terms));
  return std::nullopt;
}

void GroupLink::hear(const FlowFrame& flow) {
  const auto found = served_.find(flow.id);
  if (found == served_.end()) return;
  found->second->hear(flow);
  if (flow.left) served_.erase(found);
}

void GroupLink::hear(const MembershipFrame& frame) const {
  auto* membership = placed(frame.id);
  if (membership == nullptr) return;
  auto& member = membership->member();
  if (frame.error) return member.expel(*frame.error);
  frame.gap ? member.lose(gap_of(*frame.gap)) : member.joined(frame.log);
}

void GroupLink::take_share(binary::Input body) {
  const auto id = body.varint();
  auto entries = decoder_.decode(body);
  if (entries.seq == 0) throw binary::Malformed{"a group's message has no number"};
  if (auto* membership = placed(id)) membership->take(std::move(entries));
}

void GroupLink::reloaded() {
  for (const auto& [id, member] : served_) member->reloaded();
}

void GroupLink::close() { served_.clear(); }

}  // namespace blaster
