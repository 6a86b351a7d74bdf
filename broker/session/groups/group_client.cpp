#include "broker/session/groups/group_client.hpp"

#include "broker/routing/calls.hpp"
#include "broker/session/common/passing.hpp"

namespace blaster {
namespace {

constexpr std::int64_t kDefaultMax = 1000;
constexpr Millis kRetryPause{200};
constexpr Millis kOverdue{3'000};
// Only a client that acknowledges nothing through many failovers gets here. What it holds of the
// earliest has been given out again.
constexpr std::size_t kMaxHeldRanges = 4 * kMaxPageItems;

}  // namespace

Fault GroupClient::check(const Request& request) {
  if (auto fault = check_name("group", request.group)) return fault;
  if (request.group.empty() && (request.ordered || request.max)) {
    return Error{Code::bad_request, "`ordered` and `max` are for members of a group; give `group`"};
  }
  if (request.max && request.durable.empty()) {
    return Error{Code::bad_request, "`max` counts unacknowledged messages; give `durable` too"};
  }
  return check_range("max", request.max, 1, kMaxPageItems);
}

GroupClient::GroupClient(RoutingContext& node, SendScheduler& scheduler, Sink& sink,
                         const Caller& caller, const Request& request, Instant since)
    : Sender{scheduler},
      node_{node},
      sink_{sink},
      caller_{caller},
      terms_{.domain = request.domain.value_or(""),
             .group = {request.group, SelectorText::of(request)},
             .member = node.loop.random() | 1,
             .user = caller.user,
             .quota = caller.quota,
             .ordered = request.ordered,
             .durable = !request.durable.empty(),
             .answers = sink.takes_requests(),
             .max = static_cast<std::uint64_t>(request.max.value_or(kDefaultMax)),
             .hold = request.session,
             .after = request.after,
             .since = since.time_since_epoch().count(),
             .fresh = !request.since} {
  overdue_timer_.after(kOverdue);
}

void GroupClient::place() {
  const auto readable = node_.names(caller_, Right::read, terms_.domain);
  const auto& topic = terms_.group.selector.topic;
  const bool guest =
      caller_.claims != nullptr &&
      !node_.names(caller_, Right::write, terms_.domain).covers(topic.empty() ? "#" : topic);
  if (membership_ && guest == terms_.guest && readable == terms_.readable.filter() &&
      &membership_->upstream() == &Membership::upstream_for(node_, terms_)) {
    return;
  }
  terms_.readable = TopicBounds::of(readable);
  terms_.guest = guest;
  lose_touch();
  join();
}

void GroupClient::join() {
  join_timer_.cancel();
  membership_.reset();
  if (stopped_) return;
  if (!acknowledged_.empty()) send_acknowledged({});
  auto terms = terms_;
  terms.topics = {topics_.begin(), topics_.end()};
  std::ranges::sort(terms.topics);
  GroupMember& member = *this;
  membership_.emplace(node_, Membership::upstream_for(node_, terms), member);
  membership_->join(std::move(terms));
}

void GroupClient::joined(const std::string& log) {
  open_ = true;
  overdue_timer_.cancel();
  sink_.group_placed();
  const auto former = std::exchange(log_, log);
  const bool replaced = former != log && newest_.seq != 0;
  if (former != log) forget_deliveries();
  if (std::exchange(missed_, false) || replaced) sink_.group_gap(former, {.reset = replaced});
}

void GroupClient::lose(const Gap& gap) {
  if (gap.rewound) forget_deliveries();
  sink_.group_gap(log_, gap);
}

void GroupClient::forget_deliveries() {
  held_.clear();
  acknowledged_.clear();
  newest_ = {};
}

void GroupClient::expel(const Error& reason) {
  if (reason.code != Code::unavailable) return sink_.group_ended(reason);
  // The first try is at once: most often another path or leader is there already.
  open_ ? join_timer_.soon() : join_timer_.by(node_.loop.now() + kRetryPause);
  lose_touch();
  sink_.group_placed();
}

// If the group has to be made again, it starts about here.
void GroupClient::lose_touch() {
  if (!std::exchange(open_, false)) {
    terms_.fresh = terms_.fresh && !membership_;
    return;
  }
  missed_ = !terms_.durable;
  terms_.returning = true;
  terms_.fresh = false;
  terms_.since = node_.loop.now().time_since_epoch().count();
  terms_.after = {{log_, newest_.seq, newest_.time}};
}

bool GroupClient::can_take() {
  if (!open_ || stopped_) return false;
  if (!scheduler_.congested()) return true;
  wait_in_line();
  return false;
}

void GroupClient::send_some() {
  if (membership_) membership_->drained();
}

void GroupClient::deliver(const Slice& entries) {
  if (entries.last_seq() > newest_.seq) newest_ = {{}, entries.last_seq(), entries.time};
  if (terms_.durable) append_range(held_, {entries.seq, entries.last_seq()});
  if (held_.size() > kMaxHeldRanges) held_.pop_front();
  for (std::uint32_t index = 0; terms_.ordered && index < entries.count; ++index) {
    if (topics_.size() < JoinTerms::kMaxTopics) topics_.insert(stable_hash(entries[index].topic));
  }
  sink_.group_entries(log_, entries);
}

void GroupClient::ask(const Slice& requests) {
  if (open_ && !stopped_) sink_.group_requests(requests);
}

// Even with nothing new, the answer must wait for what an earlier `ack` has sent.
void GroupClient::acknowledge(const Request& request, const Responder& respond) {
  if (request.log == log_) take_acknowledged(request.seq);
  send_acknowledged(respond);
}

// Of a message that came twice, the earlier delivery is meant: that can cover too little, but
// never too much.
void GroupClient::take_acknowledged(Seq seq) {
  const auto found = std::ranges::find_if(
      held_, [seq](const SeqRange& range) { return range.first <= seq && seq <= range.last; });
  if (found == held_.end()) return;
  acknowledged_.insert(acknowledged_.end(), held_.begin(), found);
  acknowledged_.push_back({std::exchange(found->first, seq + 1), seq});
  held_.erase(held_.begin(), found->first > found->last ? found + 1 : found);
}

// What the master may not have is sent again, or it would count against `max` for ever.
void GroupClient::send_acknowledged(const Responder& respond) {
  ack_timer_.cancel();
  auto ack = command(Op::ack);
  auto ranges = std::exchange(acknowledged_, {});
  ack.request.log = log_;
  ack.request.notice = binary::encode(
      GroupAck{.group = terms_.group, .ranges = ranges, .newest = open_ ? Position{} : newest_});
  auto keep = lifetime_.guard([this, log = log_, ranges = std::move(ranges)] {
    if (log != log_ || ranges.empty()) return;
    acknowledged_.insert(acknowledged_.end(), ranges.begin(), ranges.end());
    ack_timer_.by(node_.loop.now() + kRetryPause);
  });
  const auto asker = respond.abandoned() ? lifetime_.watch() : respond.asker();
  node_.calls->call(std::move(ack),
                    {asker, [keep = std::move(keep), respond](Reply&& reply) mutable {
                       if (is_passing(reply.error)) keep();
                       respond(std::move(reply));
                     }});
}

Command GroupClient::command(Op op) const {
  Request request{.op = op, .domain = terms_.domain, .topic = terms_.group.selector.topic};
  request.group = terms_.group.name;
  return {std::move(request), caller_};
}

Command GroupClient::drop_command() const {
  auto drop = command(Op::drop_durable);
  drop.request.notice = terms_.group.text();
  drop.request.force = node_.policy.is_admin(caller_);
  return drop;
}

}  // namespace blaster
