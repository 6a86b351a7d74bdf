#pragma once

// A consumer group as its members see it, at the master and at every node on the way there.

#include "broker/base/name_filter.hpp"
#include "broker/base/names.hpp"
#include "broker/domain/topics/seq_set.hpp"
#include "broker/log/log_page.hpp"

namespace blaster {

// What tells a domain's groups apart.
struct GroupKey {
  std::string name;
  SelectorText selector;

  // Sorts by name, and is part of the store's format. Two ways to write one selector give the same.
  std::string text() const {
    const auto& topic = selector.topic;
    const bool literal = selector.literal && topic.find_first_of("+#") != std::string::npos;
    return name + '\0' + (topic.empty() ? "#" : topic) + '\0' + (literal ? 'l' : 'p') +
           selector.xpath;
  }
  static GroupKey parse(std::string_view text) {
    GroupKey key{std::string{take_until(text, '\0')}, {std::string{take_until(text, '\0')}}};
    key.selector.literal = skip_prefix(text, "l");
    if (!key.selector.literal) skip_prefix(text, "p");
    key.selector.xpath = text;
    return key;
  }

  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "selector", self.selector);
  }
};

// A NameFilter in a record.
struct TopicBounds {
  std::optional<Names> patterns;

  static TopicBounds of(const NameFilter& names) {
    return {names.all() ? std::nullopt : std::optional{names.patterns()}};
  }
  NameFilter filter() const { return patterns ? NameFilter{*patterns} : NameFilter{}; }
  static void fields(auto& self, auto&& visit) { visit(1, "patterns", self.patterns); }
};

struct JoinTerms {
  static constexpr std::size_t kMaxTopics = 1024;

  std::string domain;
  GroupKey group;
  std::uint64_t member = 0;  // Random, and the same when it comes back.
  std::string user;
  std::uint64_t quota = 0;  // As in Caller.
  TopicBounds readable;
  bool guest = false;  // It has a token, and may not write all of the group's topics.
  bool ordered = false;
  bool durable = false;
  bool answers = false;   // Its client takes requests.
  std::uint64_t max = 0;  // With `durable`: the most messages that it holds.
  // With `durable`: the group is durable for this member's sake only until this is released.
  std::string hold;
  Names route;  // The nodes below that it has passed.

  // Where the group starts, if it is new.
  std::vector<Position> after;
  std::int64_t since = 0;  // On the receiver's clock.
  bool fresh = false;      // At the head, unless this was long on its way.

  bool returning = false;  // It lost touch at `since`, when it had come as far as `after`.
  std::vector<std::uint64_t> topics;  // The stable_hash of those that it had then.

  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "group", self.group);
    visit(3, "member", self.member);
    visit(4, "user", self.user);
    visit(5, "readable", self.readable);
    visit(6, "ordered", self.ordered);
    visit(7, "durable", self.durable);
    visit(8, "max", self.max);
    visit(9, "route", self.route);
    visit(10, "after", self.after);
    visit(11, "since", self.since);
    visit(12, "fresh", self.fresh);
    visit(13, "returning", self.returning);
    visit(14, "topics", self.topics);
    visit(15, "answers", self.answers);
    visit(16, "guest", self.guest);
    visit(30, "hold", self.hold);
    visit(20, "quota", self.quota);
  }
};

// The `notice` of an Op::ack for a group.
struct GroupAck {
  GroupKey group;
  SeqRanges ranges;
  // With these two it is a claim: the member with that hold takes the messages for its own, as far
  // as they are still owed. The reply's `body` is a ClaimOutcome. A member makes one claim at a
  // time, each under a random number, and may repeat it until it has the answer.
  std::string hold;
  std::uint64_t claim = 0;
  // Set if the master may have gone back in time since it gave the messages out. If it has lost
  // this position, their numbers may be those of others now.
  Position newest;

  static void fields(auto& self, auto&& visit) {
    visit(1, "group", self.group);
    visit(2, "ranges", self.ranges);
    visit(3, "newest", self.newest);
    visit(30, "hold", self.hold);
    visit(31, "claim", self.claim);
  }
};

struct ClaimOutcome {
  std::string hold;
  std::uint64_t claim = 0;
  SeqRanges denied;  // These had been settled already.

  static void fields(auto& self, auto&& visit) {
    visit(1, "hold", self.hold);
    visit(2, "claim", self.claim);
    visit(3, "denied", self.denied);
  }
};

// None of these calls may join or leave a group.
class GroupMember {
 public:
  virtual ~GroupMember() = default;
  virtual void joined(const std::string& log) = 0;
  // After a no, it says when it has room again.
  virtual bool can_take() = 0;
  virtual void deliver(const Slice& entries) = 0;
  virtual void ask(const Slice& requests) = 0;
  virtual void lose(const Gap& gap) = 0;
  // It is no member any more. After `unavailable` it may join again.
  virtual void expel(const Error& reason) = 0;
};

}  // namespace blaster
