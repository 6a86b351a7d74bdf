#include "broker/domain/topics/consumer_group.hpp"

#include "broker/domain/topics/master_log.hpp"
#include "broker/log/retraction.hpp"

namespace blaster {
namespace {

constexpr std::size_t kMaxMembers = 10'000;

// These topics, and those that any present member may read.
NameFilter with_members(const NameFilter& topics, const Dealer* dealer) {
  if (topics.all() || dealer == nullptr) return topics;
  auto patterns = topics.patterns();
  const bool all = dealer->any_reads([&](const NameFilter& own) {
    if (!own.all()) patterns.insert(patterns.end(), own.patterns().begin(), own.patterns().end());
    return own.all();
  });
  return all ? NameFilter{} : NameFilter{std::move(patterns)};
}

}  // namespace

ConsumerGroup::ConsumerGroup(Surroundings& around, GroupKey key, Selector selector, Record record,
                             bool durable)
    : around_{around},
      key_{std::move(key)},
      selector_{std::move(selector)},
      user_{std::move(record.user)},
      for_guests_{record.for_guests},
      ordered_{record.ordered},
      durable_{durable},
      holds_{std::move(record.holds)},
      claims_{std::move(record.claims)},
      reach_{record.reach.filter()},
      within_reach_{selector_.within(reach_)},
      backlog_{record.owed},
      scheduler_{around.context.loop, [this] { return !dealer_ || dealer_->full(); }} {
  ++around_.usage.groups;
}

// Tokens are handed to the public, which must not take a service's messages away.
Fault ConsumerGroup::check_guest(const JoinTerms& terms) const {
  if (terms.guest == for_guests_) return std::nullopt;
  if (terms.guest) {
    return Error{Code::forbidden, "a token that may not write the topics of the group '" +
                                      key_.name +
                                      "' cannot take messages from its members; name another "
                                      "group, or add `write` to the token"};
  }
  return Error{Code::conflict, "the group '" + key_.name +
                                   "' belongs to tokens that may not write its topics; name "
                                   "another group, or have an admin drop it"};
}

Fault ConsumerGroup::check(const JoinTerms& terms) const {
  if (auto fault = check_guest(terms)) return fault;
  if (holds_.size() >= kMaxMembers && !terms.hold.empty() && !holds(holds_, terms.hold)) {
    return Error{Code::full, "the group '" + key_.name + "' is kept for " +
                                 std::to_string(kMaxMembers) + " sessions; end some"};
  }
  if (const auto rights = terms.readable.filter();
      !rights.all() && backlog_.rights_with(rights) > kMaxMembers) {
    return Error{Code::full, "the group '" + key_.name +
                                 "' has had members with too many different rights while messages "
                                 "wait; join as a user who may read the whole domain"};
  }
  if (!dealer_) return std::nullopt;
  if (terms.ordered != ordered_) {
    return Error{Code::conflict, "the members of the group '" + key_.name + "' have `ordered` " +
                                     (ordered_ ? "true" : "false") +
                                     "; give the same, or name another group"};
  }
  if (dealer_->members() < kMaxMembers) return std::nullopt;
  return Error{Code::full, "the group '" + key_.name + "' has " + std::to_string(kMaxMembers) +
                               " members; split its topics among several groups"};
}

Fault ConsumerGroup::join(GroupMember& member, const JoinTerms& terms) {
  if (auto fault = check(terms)) return fault;
  const bool for_good = (durable_ && holds_.empty()) || (terms.durable && terms.hold.empty());
  if (auto fault = durable_ ? extend_reach(terms) : make_durable(terms)) return fault;
  if (!for_good) add_hold(terms.hold);
  if (for_good && !std::exchange(holds_, {}).empty()) on_done();
  const auto& context = around_.context;
  if (std::exchange(ordered_, terms.ordered) != terms.ordered) on_done();
  if (!dealer_) {
    dealer_ = std::make_unique<Dealer>(context.loop, around_.usage, static_cast<Source&>(*this));
  }
  // It has come back over another path before its old one was found dead.
  if (auto* former = dealer_->member(terms.member)) {
    dealer_->remove(terms.member, durable_);
    former->expel({Code::unavailable, "this member has joined over another link"});
  }
  note_position();
  if (backlog_.add_member(terms.readable.filter())) reader_.reset();
  dealer_->add(member, terms);
  if (!reader_) read();
  const bool holds_some = terms.returning && terms.durable && !terms.after.empty();
  context.journal.after_commit(lifetime_.guard(
      [this, id = terms.member, &member, newest = holds_some ? terms.after.front() : Position{}] {
        if (dealer_ && dealer_->member(id) == &member) welcome(member, newest);
        drained();
      }));
  return std::nullopt;
}

void ConsumerGroup::welcome(GroupMember& member, const Position& newest) const {
  auto& log = around_.log;
  if (newest.log == log.log() && !log.has_had(newest))
    member.lose({.reset = true, .rewound = true});
  member.joined(log.log());
}

// Messages that nobody may read would wait for ever, so it takes only what its members may.
Fault ConsumerGroup::make_durable(const JoinTerms& terms) {
  if (!terms.durable) return std::nullopt;
  const auto reach = with_members(terms.readable.filter(), dealer_.get());
  const auto differs = [&](const NameFilter& topics) { return topics != reach; };
  if (!reach.all() && dealer_ &&
      (differs(terms.readable.filter()) || dealer_->any_reads(differs))) {
    return Error{
        Code::conflict,
        "the group '" + key_.name +
            "' has members with rights on other topics, so this user cannot make it durable; name "
            "another group, or join as a user who may read the whole domain"};
  }
  if (auto fault = around_.log.durables().create(holder(), key_.name, selector_.within(reach),
                                                 owed().floor(), terms.quota)) {
    return fault;
  }
  durable_ = true;
  set_reach(reach);
  return std::nullopt;
}

Fault ConsumerGroup::extend_reach(const JoinTerms& terms) {
  const auto readable = terms.readable.filter();
  if (reach_.all() || readable == reach_) return std::nullopt;
  if (readable.all() || terms.user == user_) {
    set_reach(with_members(readable, dealer_.get()));
    return std::nullopt;
  }
  return Error{Code::conflict, "the durable group '" + key_.name +
                                   "' was made by a user with rights on other topics; name another "
                                   "group, or join as a user who may read the whole domain"};
}

void ConsumerGroup::add_hold(const std::string& hold) {
  const auto place = std::ranges::lower_bound(holds_, hold);
  if (!durable_ || hold.empty() || (place != holds_.end() && *place == hold)) return;
  holds_.insert(place, hold);
  on_done();
}

void ConsumerGroup::release(const std::string& hold) {
  if (std::erase_if(claims_, [&](const auto& last) { return last.hold == hold; }) > 0) on_done();
  if (std::erase(holds_, hold) == 0) return;
  if (!holds_.empty()) return on_done();
  delete_records();
  if (!dealer_) return around_.deserted(key_);
  set_reach({});
  read();
}

void ConsumerGroup::set_reach(NameFilter reach) {
  note_position();
  reader_.reset();
  reach_ = std::move(reach);
  within_reach_ = selector_.within(reach_);
  on_done();
}

// While it rested, its durable position may have been moved past what does not concern it.
void ConsumerGroup::read() {
  if (durable_) {
    const auto held = around_.log.durables().resume(holder(), key_.name, within_reach_);
    backlog_.forget_through(held.value_or(0));
  }
  const LogCursor start{backlog_.begin_pass(durable_)};
  reader_ = std::make_unique<LogReader>(around_.log, within_reach_, scheduler_,
                                        static_cast<LogReader::Sink&>(*this), start,
                                        LogReader::Options{});
  reader_->start();
}

void ConsumerGroup::leave(const GroupMember& member, std::uint64_t id, bool orderly) {
  if (!dealer_ || dealer_->member(id) != &member) return;
  dealer_->remove(id, durable_ || orderly);
  if (dealer_->members() > 0) return;
  rest();
  if (!durable_) around_.deserted(key_);
}

void ConsumerGroup::rest() {
  note_position();
  for (const auto& range : dealer_->unsettled()) backlog_.put_back(range);
  reader_.reset();
  dealer_.reset();
}

// What no member holds may have been dealt before a restart, and passed over since.
void ConsumerGroup::settle(const SeqRanges& ranges) {
  const auto held = [this] { return dealer_ ? dealer_->held() : 0; };
  for (const auto& range : ranges) {
    if (range.first == 0 || range.first > range.last || range.last > around_.log.head()) continue;
    const auto held_before = held();
    if (dealer_) dealer_->settle(range);
    const bool was_held = held_before - held() > range.last - range.first;
    backlog_.settle(range, was_held && reader_ ? reader_->position() : 0);
  }
  on_done();
}

// A late copy of an earlier claim finds nothing owed, so it does not displace the last.
Result<ClaimOutcome> ConsumerGroup::claim(const GroupAck& ack) {
  const auto last = std::ranges::lower_bound(claims_, ack.hold, {}, &ClaimOutcome::hold);
  const bool known = last != claims_.end() && last->hold == ack.hold;
  if (known && last->claim == ack.claim) return *last;
  if (!known && claims_.size() >= kMaxMembers) {
    return Error{Code::too_large, "the group '" + key_.name + "' has too many sessions; end some"};
  }
  const auto still_owed = owed().surely_owed();
  ClaimOutcome outcome{ack.hold, ack.claim};
  SeqRanges granted;
  for (const auto& range : ack.ranges) {
    if (range.first > range.last || range.last > around_.log.head()) continue;
    auto next = range.first;
    still_owed.for_each_within(range, [&](const SeqRange& owed_range) {
      if (next < owed_range.first) outcome.denied.push_back({next, owed_range.first - 1});
      next = owed_range.last + 1;
      granted.push_back(owed_range);
    });
    if (next <= range.last) outcome.denied.push_back({next, range.last});
  }
  if (!granted.empty()) known ? void(*last = outcome) : void(claims_.insert(last, outcome));
  settle(granted);
  return outcome;
}

void ConsumerGroup::delete_records() {
  around_.context.journal.erase(record_key());
  around_.log.durables().drop(holder(), key_.name);
  around_.log.reconsider_trim();
  durable_ = false;
}

void ConsumerGroup::drop() {
  delete_records();
  on_failure({Code::not_found, "the group '" + key_.name + "' has been dropped; subscribe again"});
}

// Its members leave as they hear of it.
void ConsumerGroup::on_failure(const Error& error) {
  if (dealer_) dealer_->for_each_member([&](GroupMember& member) { member.expel(error); });
}

void ConsumerGroup::on_entries(LogReader& /*reader*/, const Slice& entries, bool /*initial*/) {
  backlog_.take(entries, [this](const Slice& run) {
    if (!is_retraction(*run.envelope)) dealer_->take(run);
  });
}

void ConsumerGroup::on_gap(LogReader& reader, const Gap& gap) {
  if (gap.rewound) backlog_.rewind_to(reader.position());
  dealer_->for_each_member([&](GroupMember& member) { member.lose(gap); });
  on_done();
}

void ConsumerGroup::on_done() {
  if (!durable_ || std::exchange(changed_, true)) return;
  around_.context.journal.before_commit(lifetime_.guard([this] { save(); }));
}

void ConsumerGroup::on_left(const NameFilter& readable) {
  note_position();
  backlog_.remove_member(readable);
}

void ConsumerGroup::on_unreadable(const Message& message) {
  if (durable_ && reach_.admits(message.topic)) backlog_.put_back({message.seq, message.seq});
  on_done();
}

void ConsumerGroup::note_position() {
  if (reader_) backlog_.advance_to(reader_->position());
}

GroupBacklog::Record ConsumerGroup::owed() {
  note_position();
  return backlog_.record(dealer_ ? dealer_->unsettled() : SeqRanges{});
}

void ConsumerGroup::save() {
  changed_ = false;
  if (!durable_) return;
  const Record record{user_,       ordered_, TopicBounds::of(reach_), owed(), holds_,
                      for_guests_, claims_};
  around_.context.journal.put(record_key(), binary::encode(record));
  around_.log.durables().acknowledge(holder(), key_.name, record.owed.floor());
}

std::string ConsumerGroup::record_key() const {
  return around_.context.prefix + section::kConsumerGroups + key_.text();
}

Item ConsumerGroup::describe() {
  Item item{.name = key_.name, .user = user_, .log = around_.log.log()};
  const auto numbers = owed();
  item.seq = numbers.floor();
  item.topic = key_.selector.topic;
  if (!key_.selector.xpath.empty()) item.xpath = key_.selector.xpath;
  item.durable = durable_;
  item.ordered = ordered_;
  item.members = dealer_ ? dealer_->members() : 0;
  item.leased = dealer_ ? dealer_->held() : 0;
  auto lag = around_.log.count_matching(within_reach_, backlog_.unread(), [this](auto& message) {
    return !backlog_.was_taken(message);
  });
  for (const auto& range : numbers.returned) lag += range.last - range.first + 1;
  item.lag = lag;
  if (durable_) item.bytes = around_.log.durables().backlog_bytes(holder(), key_.name);
  return item;
}

}  // namespace blaster
