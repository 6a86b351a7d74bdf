#pragma once

#include <list>

#include "broker/domain/topics/topic_affinity.hpp"

namespace blaster {

// What a domain's groups use together.
struct GroupUsage {
  const Limits& limits;
  std::size_t groups = 0;
  std::size_t bytes = 0;

  bool tight() const { return bytes > std::max(limits.log_memory_bytes, 32 * kMiB); }
};

// Hands what a consumer group has read to its members, and keeps each message until it is done
// with: at once for a member here that does not acknowledge, and else when it is settled.
//
// Invariants: a message is in one place: waiting, in one member's line, or held. In an
// ordered group a topic's messages leave in the order of `seq`, but for those given out again.
class Dealer {
 public:
  class Source {
   public:
    virtual ~Source() = default;
    virtual void on_done() = 0;                            // With some messages.
    virtual void on_room() = 0;                            // full() may have ended.
    virtual void on_left(const NameFilter& readable) = 0;  // A member has.
    // No member may read this message, so the dealer lets go of it.
    virtual void on_unreadable(const Message& message) = 0;
  };

  Dealer(Loop& loop, GroupUsage& usage, Source& source)
      : loop_{loop}, usage_{usage}, source_{source} {}
  ~Dealer() { usage_.bytes -= parked_bytes_ + held_bytes_; }
  Dealer(const Dealer&) = delete;
  Dealer& operator=(const Dealer&) = delete;

  // The first member says whether the group is ordered.
  void add(GroupMember& member, const JoinTerms& terms);
  // With `give_back`, what it holds goes to others.
  void remove(std::uint64_t id, bool give_back);
  GroupMember* member(std::uint64_t id) const;
  void for_each_member(auto&& visit) const {
    for (const auto& seat : seats_) visit(seat->member);
  }
  // Whether that holds for the topics that some member may read.
  bool any_reads(auto&& holds_for) const {
    return std::ranges::any_of(seats_, [&](const auto& seat) { return holds_for(seat->readable); });
  }
  std::size_t members() const { return seats_.size(); }

  bool full() const;
  void take(Slice entries);
  void ask(Slice requests);
  void settle(const SeqRange& range);
  void deal_soon() { deal_timer_.soon(); }

  SeqRanges unsettled() const;  // In no order.
  std::size_t held() const { return held_count_; }

 private:
  struct Seat {
    GroupMember& member;
    std::uint64_t id = 0;
    NameFilter readable;
    std::size_t max = 0;  // 0: it holds nothing.
    bool answers = false;
    std::size_t held = 0;
    std::size_t held_bytes = 0;
    std::size_t topics = 0;
    std::list<Slice> line;  // Of its topics, in an ordered group.
    Instant moved_at;       // Its line, when last.
  };
  struct Kept {
    Slice messages;
    Seat* seat = nullptr;
  };
  using KeptBySeq = absl::btree_map<Seq, Kept>;  // By the last of each.

  void deal();
  void share(Slice& rest);
  void line_up(Slice& rest);
  Seat* next_seat(std::string_view topic, auto&& suits);
  Seat* seat_of(std::string_view topic);
  Seat* choose_seat(std::string_view topic, std::uint64_t hash);
  std::size_t room(Seat& seat) const;
  void hand(Seat& seat, Slice messages);
  void recall();
  void expel_stuck();

  Seq cut(KeptBySeq& kept, const SeqRange& range);
  void count(const Slice& messages, Seat* holder, int sign);
  bool backed_up() const;
  std::size_t most_recent_topics() const;

  Loop& loop_;
  GroupUsage& usage_;
  Source& source_;
  bool ordered_ = false;
  std::vector<std::unique_ptr<Seat>> seats_;
  absl::flat_hash_map<std::uint64_t, Seat*> by_id_;
  std::size_t turn_ = 0;
  std::size_t holders_ = 0;  // Seats with a `max`.
  TopicAffinity affinity_;

  KeptBySeq waiting_;
  KeptBySeq held_;
  std::size_t parked_bytes_ = 0;  // Of all that is not held.
  std::size_t held_bytes_ = 0;
  std::size_t held_count_ = 0;

  Timer deal_timer_{loop_, [this] { deal(); }};
  Timer pause_timer_{loop_, [this] { deal(); }};  // Nothing is dealt while it is armed.
  Timer stuck_timer_{loop_, [this] { expel_stuck(); }};
};

}  // namespace blaster
