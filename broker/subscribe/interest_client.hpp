#pragma once

#include "broker/link/message_codec.hpp"
#include "broker/subscribe/gap_frame.hpp"
#include "broker/subscribe/interest.hpp"

namespace blaster {

// The interests that this node has placed at the other end of a link. They are given up before the
// link goes: their upstream changes first.
class InterestClient final : public LinkService {
 public:
  static constexpr std::array kFrames{FrameKind::open_channel,  FrameKind::entry,
                                      FrameKind::initial,       FrameKind::mark,
                                      FrameKind::gap,           FrameKind::close_log,
                                      FrameKind::dirty,         FrameKind::interest_state,
                                      FrameKind::dirty_decided, FrameKind::dirty_given_up,
                                      FrameKind::dirty_waived};
  InterestClient(NodeContext& node, Link& link) : counters_{node.counters}, link_{link} {}

  // Returns the interest's id on this link.
  std::uint64_t place(Interest& interest, InterestFrame frame) {
    frame.id = ++last_interest_;
    interests_[frame.id].interest = &interest;
    link_.send(FrameKind::interest, frame);
    return frame.id;
  }

  void withdraw(std::uint64_t id) {
    const auto withdrawn = interests_.extract(id);
    for (const auto& [log, channel] : withdrawn.mapped().channels) channels_.erase(channel);
    if (link_.up()) link_.send(FrameKind::drop_interest, ControlFrame{id});
  }

  Mirror* mirror_of(std::uint64_t channel) const { return find_or_default(channels_, channel); }

 private:
  struct Placed {
    Interest* interest = nullptr;
    std::map<std::string, std::uint64_t> channels;  // By log.
  };

  // What names an interest or channel that has been given up was already on its way: no fault.
  void receive(FrameKind kind, binary::Input body) override {
    if (kind == FrameKind::entry || kind == FrameKind::initial || kind == FrameKind::dirty) {
      return deliver(kind, body);
    }
    if (kind == FrameKind::mark) return take_mark(binary::decode<MarkFrame>(body.rest()));
    if (kind != FrameKind::interest_state) {
      return take_control(kind, binary::decode<ControlFrame>(body.rest()));
    }
    const auto state = binary::decode<InterestState>(body.rest());
    if (auto* one = placed(state.id)) one->interest->hear(state);
  }

  void deliver(FrameKind kind, binary::Input body) {
    const auto id = body.varint();
    const auto slice = deliveries_.decode(body);
    counters_.received += slice.count;
    if (kind == FrameKind::dirty) {
      if (auto* one = placed(id / 2)) one->interest->receive_dirty(slice, id % 2 == 1);
    } else if (auto* mirror = mirror_of(id)) {
      if (slice.envelope->domain != mirror->domain()) {
        throw binary::Malformed{"a message is not of its log's domain"};
      }
      kind == FrameKind::entry ? mirror->add_entries(slice) : mirror->add_initial(slice);
    }
  }

  void take_mark(const MarkFrame& frame) const {
    auto* mirror = mirror_of(frame.channel);
    if (mirror == nullptr) return;
    constexpr std::uint64_t kCentury = Millis{std::chrono::years{100}}.count();
    mirror->set_max_age(Millis{std::min(frame.max_age_millis, kCentury)});
    mirror->mark(frame.seq, frame.time);
  }

  void take_control(FrameKind kind, const ControlFrame& frame) {
    if (kind == FrameKind::gap) {
      if (auto* mirror = mirror_of(frame.id)) mirror->lose(gap_of(frame));
    } else if (auto* one = placed(frame.id)) {
      if (kind < FrameKind::dirty_decided) return change_channel(kind, *one, frame);
      take_decision(kind, *one->interest, {frame.stream, frame.number});
    }
  }

  static void take_decision(FrameKind kind, Interest& interest, const WriteId& through) {
    if (kind == FrameKind::dirty_waived) return interest.confirm_earlier_dirty(through);
    if (kind == FrameKind::dirty_given_up) return interest.give_up_dirty(through);
    if (interest.dirty().streams().contains(through.stream)) interest.confirm_dirty(through);
  }

  void change_channel(FrameKind kind, Placed& placed, const ControlFrame& frame) {
    auto& interest = *placed.interest;
    if (const auto old = placed.channels.extract(frame.text)) channels_.erase(old.mapped());
    if (kind == FrameKind::close_log) return interest.close_mirror(frame.text);
    if (!in_scope(interest.scope(), frame.domain) || channels_.contains(frame.number)) {
      throw binary::Malformed{"it offered a log that was not asked for"};
    }
    placed.channels[frame.text] = frame.number;
    channels_[frame.number] = &interest.open_mirror(frame.domain, frame.text);
  }

  Placed* placed(std::uint64_t id) { return find_or_null(interests_, id); }

  Counters& counters_;
  Link& link_;
  DeliveryDecoder deliveries_;
  std::uint64_t last_interest_ = 0;
  absl::flat_hash_map<std::uint64_t, Placed> interests_;
  absl::flat_hash_map<std::uint64_t, Mirror*> channels_;
};

}  // namespace blaster
