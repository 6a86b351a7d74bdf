#include "broker/domain/topics/dealer.hpp"

#include "broker/base/lookup.hpp"

namespace blaster {
namespace {

constexpr std::size_t kMemberBytes = 4 * kMiB;
constexpr std::size_t kParkedBytes = 4 * kMiB;
constexpr std::size_t kParkedBytesWhenTight = 64 * kKiB;
// What may be on its way to a member at another node.
constexpr std::size_t kUnconfirmed = 16'384;
// A durable group's record lists what its members hold, so all together have a bound too.
constexpr std::size_t kHeldByAll = 65'536;
// How long the first member that is back after a failover waits, so that the others find their
// topics still free.
constexpr Millis kReturnPause{1'000};
constexpr Millis kStuckAfter{30'000};

void put(auto& kept, Slice messages, auto seat) {
  const auto last = messages.last_seq();
  kept.insert(kept.end(), {last, {std::move(messages), seat}});
}

}  // namespace

void Dealer::add(GroupMember& member, const JoinTerms& terms) {
  if (seats_.empty()) ordered_ = terms.ordered;
  if (seats_.empty() && ordered_ && terms.returning) pause_timer_.after(kReturnPause);
  const auto max = terms.durable ? terms.max : terms.route.empty() ? 0 : kUnconfirmed;
  auto& seat = *seats_.emplace_back(std::make_unique<Seat>(
      Seat{member, terms.member, terms.readable.filter(), max, terms.answers}));
  by_id_[seat.id] = &seat;
  holders_ += max > 0 ? 1 : 0;
  for (const auto topic : terms.topics) {
    auto& owner = affinity_.member_of(topic, most_recent_topics());
    if (!by_id_.contains(owner)) owner = seat.id;
    seat.topics += owner == seat.id ? 1 : 0;
  }
}

void Dealer::remove(std::uint64_t id, bool give_back) {
  auto* seat = by_id_.extract(id).mapped();
  if (!seat->line.empty() || seat->held > 0) recall();
  for (auto at = held_.begin(); seat->held > 0;) {
    if (at->second.seat != seat) {
      ++at;
      continue;
    }
    auto messages = std::move(at->second.messages);
    at = held_.erase(at);
    count(messages, seat, -1);
    if (!give_back) continue;
    count(messages, nullptr, 1);
    put(waiting_, std::move(messages), nullptr);
  }
  holders_ -= seat->max > 0 ? 1 : 0;
  source_.on_left(seat->readable);
  std::erase_if(seats_, [seat](const auto& one) { return one.get() == seat; });
  deal_soon();
}

GroupMember* Dealer::member(std::uint64_t id) const {
  const auto* seat = find_or_default(by_id_, id);
  return seat == nullptr ? nullptr : &seat->member;
}

bool Dealer::full() const { return !waiting_.empty() || backed_up(); }

bool Dealer::backed_up() const {
  return parked_bytes_ > (usage_.tight() ? kParkedBytesWhenTight : kParkedBytes);
}

std::size_t Dealer::most_recent_topics() const {
  return std::clamp<std::size_t>((1U << 21) / usage_.groups, 1'024, 262'144);
}

// What is kept must not pin a block that is mostly others' messages.
void Dealer::take(Slice entries) {
  if (ordered_ || holders_ > 0) entries = entries.compacted();
  if (waiting_.empty() && !pause_timer_.armed()) ordered_ ? line_up(entries) : share(entries);
  if (entries.empty()) return;
  count(entries, nullptr, 1);
  put(waiting_, entries.compacted(), nullptr);
}

void Dealer::deal() {
  if (pause_timer_.armed() || seats_.empty()) return;
  for (const auto& seat : seats_) {
    for (std::size_t most = 0; !seat->line.empty() && (most = room(*seat)) > 0;) {
      auto messages = seat->line.front().take(most);
      if (seat->line.front().empty()) seat->line.pop_front();
      seat->moved_at = loop_.now();
      count(messages, nullptr, -1);
      hand(*seat, std::move(messages));
    }
  }
  while (!waiting_.empty()) {
    auto& rest = waiting_.begin()->second.messages;
    count(rest, nullptr, -1);
    ordered_ ? line_up(rest) : share(rest);
    if (!rest.empty()) return count(rest, nullptr, 1);
    waiting_.erase(waiting_.begin());
  }
  source_.on_room();
}

// The next in turn that may read the topic and suits.
Dealer::Seat* Dealer::next_seat(std::string_view topic, auto&& suits) {
  for (auto left = seats_.size(); left > 0; --left) {
    auto& seat = *seats_[turn_++ % seats_.size()];
    if (seat.readable.admits(topic) && suits(seat)) return &seat;
  }
  return nullptr;
}

// Takes off the front as much as the members have room for, in equal pieces.
void Dealer::share(Slice& rest) {
  const auto piece = std::max<std::size_t>(1, rest.count / seats_.size());
  while (!rest.empty()) {
    std::optional<std::size_t> most;
    auto* seat = next_seat(rest.front().topic, [&](Seat& one) { return (most = room(one)) > 0U; });
    if (seat == nullptr && most) return;
    if (seat == nullptr) {
      source_.on_unreadable(rest.take(1).front());
      continue;
    }
    auto left = std::min(piece, most.value_or(0));
    hand(*seat, seat->readable.all() ? rest.take(left) : rest.take_while([&](const Message& next) {
      return --left > 0 && seat->readable.admits(next.topic);
    }));
  }
}

// Takes all. What a topic's member has no room for waits in its line.
void Dealer::line_up(Slice& rest) {
  for (auto* next = seat_of(rest.front().topic); !rest.empty();) {
    auto* seat = next;
    auto run =
        rest.take_while([&](const Message& one) { return (next = seat_of(one.topic)) == seat; });
    if (seat == nullptr) {
      while (!run.empty()) source_.on_unreadable(run.take(1).front());
      continue;
    }
    if (seat->line.empty()) {
      seat->moved_at = loop_.now();
      if (const auto most = room(*seat); most > 0) hand(*seat, run.take(most));
    }
    if (run.empty()) continue;
    count(run, nullptr, 1);
    seat->line.push_back(std::move(run));
    if (!stuck_timer_.armed()) stuck_timer_.after(kStuckAfter / 4);
  }
}

Dealer::Seat* Dealer::seat_of(std::string_view topic) {
  const auto hash = stable_hash(topic);
  auto& owner = affinity_.member_of(hash, most_recent_topics());
  auto* seat = find_or_default(by_id_, owner);
  if (seat != nullptr && seat->readable.admits(topic)) return seat;
  seat = choose_seat(topic, hash);
  if (seat != nullptr) owner = seat->id;
  return seat;
}

// The one with the fewest topics or, by rendezvous hashing, with the lowest draw.
Dealer::Seat* Dealer::choose_seat(std::string_view topic, std::uint64_t hash) {
  const bool evenly = affinity_.spreads_evenly(hash);
  const auto rank = [&](const Seat& seat) {
    return evenly ? seat.topics : stable_hash({}, hash ^ seat.id);
  };
  Seat* best = nullptr;
  for (const auto& seat : seats_) {
    if (seat->readable.admits(topic) && (best == nullptr || rank(*seat) < rank(*best))) {
      best = seat.get();
    }
  }
  if (best != nullptr && evenly) ++best->topics;
  return best;
}

// A request is not held, so even a member without room takes it if no other can.
void Dealer::ask(Slice requests) {
  const auto piece = ordered_ ? 1 : std::max<std::size_t>(1, requests.count / seats_.size());
  while (!requests.empty()) {
    const auto topic = requests.front().topic;
    auto* seat =
        ordered_ ? seat_of(topic)
                 : next_seat(topic, [](Seat& one) { return one.answers && one.member.can_take(); });
    if (seat == nullptr || !seat->answers)
      seat = next_seat(topic, [](Seat& one) { return one.answers; });
    const auto part = requests.take(seat != nullptr && seat->readable.all() ? piece : 1);
    if (seat != nullptr) seat->member.ask(part);
  }
}

// Whatever the others hold, one that holds nothing gets something.
std::size_t Dealer::room(Seat& seat) const {
  if (!seat.member.can_take()) return 0;
  if (seat.max == 0) return BlockBuilder::kFullCount;
  if (held_count_ >= kHeldByAll || usage_.tight()) return seat.held == 0 ? 1 : 0;
  return seat.held_bytes >= kMemberBytes ? 0 : seat.max - seat.held;
}

void Dealer::hand(Seat& seat, Slice messages) {
  seat.member.deliver(messages);
  if (seat.max == 0) return source_.on_done();
  count(messages, &seat, 1);
  put(held_, std::move(messages), &seat);
}

// All that is parked waits again, to be dealt afresh in the order of `seq`.
void Dealer::recall() {
  for (const auto& seat : seats_) {
    for (auto& messages : std::exchange(seat->line, {}))
      put(waiting_, std::move(messages), nullptr);
  }
  deal_soon();
}

// The others' messages lie behind its own in the log, so it would keep them waiting for ever.
void Dealer::expel_stuck() {
  const auto longest =
      std::ranges::max_element(seats_, {}, [](auto& one) { return one->line.size(); });
  if (longest == seats_.end() || (*longest)->line.empty()) return;
  stuck_timer_.after(kStuckAfter / 4);
  if (!backed_up() || seats_.size() == 1 || loop_.now() - (*longest)->moved_at < kStuckAfter)
    return;
  auto& member = (*longest)->member;
  remove((*longest)->id, (*longest)->max > 0);
  member.expel({Code::full,
                "this member has taken nothing for 30 s while its topics held up the ordered "
                "group, so they have gone to others; read and acknowledge sooner"});
}

// An `ack` can come after its messages were taken back, when its member's link has broken.
void Dealer::settle(const SeqRange& range) {
  if (cut(held_, range) <= range.last - range.first && parked_bytes_ > 0) {
    recall();
    cut(waiting_, range);
  }
  deal_soon();
}

// Returns how many it has removed.
Seq Dealer::cut(KeptBySeq& kept, const SeqRange& range) {
  Seq removed = 0;
  for (auto at = kept.lower_bound(range.first);
       at != kept.end() && at->second.messages.seq <= range.last;
       at = kept.lower_bound(range.first)) {
    auto& rest = at->second.messages;
    auto* seat = at->second.seat;
    auto before = rest.take(range.first - std::min(range.first, rest.seq));
    const auto gone = rest.take(range.last - rest.seq + 1);
    count(gone, seat, -1);
    removed += gone.count;
    if (rest.empty()) kept.erase(at);
    if (!before.empty()) put(kept, std::move(before), seat);
  }
  return removed;
}

void Dealer::count(const Slice& messages, Seat* holder, int sign) {
  const auto add = [sign](std::size_t& total, std::size_t amount) {
    total = sign > 0 ? total + amount : total - amount;
  };
  const auto bytes = messages.bytes();
  add(usage_.bytes, bytes);
  add(holder != nullptr ? held_bytes_ : parked_bytes_, bytes);
  if (holder == nullptr) return;
  add(holder->held_bytes, bytes);
  add(holder->held, messages.count);
  add(held_count_, messages.count);
}

SeqRanges Dealer::unsettled() const {
  SeqRanges ranges;
  const auto add = [&](const Slice& one) { append_range(ranges, {one.seq, one.last_seq()}); };
  for (const auto& [last, kept] : held_) add(kept.messages);
  for (const auto& [last, kept] : waiting_) add(kept.messages);
  for (const auto& seat : seats_) {
    for (const auto& messages : seat->line) add(messages);
  }
  return ranges;
}

}  // namespace blaster
