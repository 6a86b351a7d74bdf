#include "broker/gateway/xmlblaster/foreign/interests.hpp"

#include "broker/routing/routing_context.hpp"
#include "broker/subscribe/gap_frame.hpp"

namespace blaster::xmlblaster {
namespace {

// Updates that have waited at the other node come at once, and the core needs a few turns to place
// its interests again.
constexpr Millis kSettlingTime{200};
// After a restart, the nodes below this one need longer to come back for their subscriptions.
constexpr std::chrono::minutes kReclaimingTime{1};
constexpr Millis kFullStorePause{250};
constexpr Millis kMarkPause{1000};
constexpr std::size_t kMaxHeldUpdates = 64;  // xmlBlaster has one under way.

bool selects(const DomainScope& scope, const Selector& selector, const Message& entry) {
  return in_scope(scope, entry.envelope->domain) && selector.matches(entry);
}

}  // namespace

ForeignInterests::ForeignInterests(ForeignState& state, Link& link) : state_{state}, link_{link} {
  state.on_entry = [this](const Slice& entry, std::int64_t nanos) { show(entry, nanos); };
  pause_.after(kSettlingTime);
  tidying_.after(2 * kSettlingTime);
}

void ForeignInterests::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::interest) return add(binary::decode<InterestFrame>(body.rest()));
  remove(binary::decode<ControlFrame>(body.rest()).id);
}

void ForeignInterests::add(const InterestFrame& frame) {
  auto selector = Selector::compile(frame.selector);
  if (!selector) return refuse(frame.id, selector.error());
  const std::string topic{selector->exact().value_or("")};
  if (auto fault = check_foreign_oid(topic)) return refuse(frame.id, *fault);
  const auto key = key_for(frame.domain, *selector);
  by_topic_.emplace(topic, frame.id);
  served_.emplace(
      frame.id,
      Served{frame.id, {frame.domain, frame.except, frame.only}, std::move(*selector), key});
  ++placing_;
  subscriber_.subscribe(key, [this, frame](const Fault& fault, bool is_new) {
    if (fault) refuse(frame.id, *fault);
    start(frame, is_new);
  });
}

void ForeignInterests::remove(std::uint64_t id) {
  if (const auto removed = served_.extract(id)) {
    by_topic_.erase({std::string{removed.mapped().selector.exact().value_or("")}, id});
  }
  tidying_.by(loop_.now() + kSettlingTime);
}

void ForeignInterests::refuse(std::uint64_t id, const Error& error) {
  remove(id);
  link_.send(FrameKind::interest_state, InterestState{.id = id, .error = error});
}

void ForeignInterests::unsubscribe_unused() {
  std::set<std::string_view> used;
  for (const auto& [id, served] : served_) used.insert(served.key);
  const bool overdue = loop_.now() >= linked_ + kReclaimingTime;
  subscriber_.keep_only(used, overdue);
  if (!overdue) tidying_.at(linked_ + kReclaimingTime);
}

// A mirror that cannot go on starts again. Its readers keep their positions, and read the log.
void ForeignInterests::start(const InterestFrame& frame, bool is_new) {
  auto* served = find_or_null(served_, frame.id);
  if (served == nullptr) return finish_placing(frame.id);
  bool resumed = !frame.after.empty() && !is_new;
  for (const auto& position : frame.after) {
    if (resume(*served, position)) continue;
    resumed = false;
    link_.send(FrameKind::close_log, ControlFrame{.id = frame.id, .text = position.log});
  }
  if (resumed || !frame.values) return finish_placing(frame.id);
  const auto answered = [this, id = frame.id,
                         from_now = frame.fresh && is_new](const Result<std::string_view>& body) {
    if (!body) refuse(id, body.error());
    if (auto* asker = find_or_null(served_, id)) {
      send_values(*asker, messages_in(state_.context, state_.peer.id, *body), from_now);
    }
    finish_placing(id);
  };
  state_.caller->call("get", query_unit("<qos/>", served->key), lifetime_.guard(answered));
}

// Sends what the mirror has missed, if that is one page.
bool ForeignInterests::resume(Served& served, const Position& position) {
  auto& log = state_.log;
  const auto domains = domains_of(served);
  const auto domain = std::ranges::find(domains, position.log,
                                        [&log](const auto& name) { return log.name_of(name); });
  const auto from = domain != domains.end() ? covered_from(*domain, served.selector) : std::nullopt;
  if (!from || position.seq < *from || log.fork_of(position.seq) != position.seq) return false;
  const auto page = log.read(*domain, served.selector,
                             {LogQuery::Kind::entries, position.seq, log.head()}, *from);
  if (page.gap.through != 0 || page.through != log.head()) return false;
  const auto channel = open_channel(served, *domain);
  link_.send(FrameKind::mark, ControlFrame{channel, position.seq});
  for (const auto& entry : page.entries) send_entries(FrameKind::entry, channel, entry);
  return true;
}

// `from_now`: nobody is owed the updates that are older than these values.
void ForeignInterests::send_values(Served& served, std::vector<ForeignMessage> values,
                                   bool from_now) {
  std::ranges::stable_sort(values, {}, &ForeignMessage::nanos);
  for (Seq seq = 0; auto& value : values) {
    if (!selects(served.scope, served.selector, value.entry.front())) continue;
    if (!from_now && is_on_its_way(served, value)) continue;
    value.entry.seq = ++seq;
    send_entries(FrameKind::initial, open_channel(served, value.entry.envelope->domain),
                 value.entry);
    if (from_now) served.values_nanos = value.nanos;
  }
}

// Whether it must be in the other node's queue, which goes by priority and then by age, because the
// update that waits here is not behind it. As a value too it would come twice, and out of order.
bool ForeignInterests::is_on_its_way(const Served& served, const ForeignMessage& value) const {
  const auto* subscription = find_or_null(state_.subscriptions, served.key);
  if (subscription == nullptr || held_.empty()) return false;
  const auto& first = held_.front().messages.front();
  if (!first) return false;
  const auto& next = *first;
  return !value.read_dirty_here && next.subscription == subscription->id && next.nanos != 0 &&
         next.nanos <= value.nanos && next.entry.front().priority >= value.entry.front().priority;
}

// Every log in its scope is opened, since a reader may have a position in any of them.
void ForeignInterests::finish_placing(std::uint64_t id) {
  --placing_;
  if (auto* served = find_or_null(served_, id)) {
    for (const auto& domain : domains_of(*served)) open_channel(*served, domain);
    for (const auto& [domain, channel] : served->channels) {
      link_.send(FrameKind::mark, ControlFrame{channel, state_.log.head()});
    }
    served->placed = true;
    link_.send(FrameKind::interest_state, InterestState{id, true, true});
  } else {
    tidying_.by(loop_.now() + kSettlingTime);
  }
  log_held();
}

void ForeignInterests::take_update(const Frame& frame) {
  if (held_.size() >= kMaxHeldUpdates) throw BrokenStream{"a node sends too many updates at once"};
  if (frame.oversized) {
    state_.context.dead_letters.warn("an update from " + state_.peer.id + " is too large");
  }
  HeldUpdate update{.id = frame.method == "update" ? std::string{frame.id} : ""};
  for (auto rest = frame.body; !rest.empty();) {
    update.messages.push_back(read_message(state_.context, state_.peer.id, take_unit(rest)));
  }
  if (update.messages.empty()) update.messages.emplace_back();  // It has lost its body.
  held_.push_back(std::move(update));
  log_held();
}

// While the disk is full, a persistent update stays unanswered, and the other node keeps the rest.
void ForeignInterests::log_held() {
  const auto is_persistent = [](const auto& message) {
    return message && message->entry.envelope->persistent;
  };
  while (!held_.empty() && placing_ == 0 && !pause_.armed() && !link_.backed_up()) {
    if (state_.journal.check_free_space() &&
        std::ranges::any_of(held_.front().messages, is_persistent)) {
      return pause_.after(kFullStorePause);
    }
    const auto update = std::move(held_.front());
    held_.pop_front();
    for (const auto& message : update.messages) message ? add_to_log(*message) : lose_update();
    if (update.id.empty()) continue;
    state_.log.when_shown(lifetime_.guard([this, id = update.id, units = update.messages.size()] {
      state_.caller->acknowledge(id, units);
    }));
  }
}

void ForeignInterests::add_to_log(const ForeignMessage& message) {
  const auto entry = message.entry.front();
  if (message.read_dirty_here) return;
  if (!state_.log.has_room_for(entry.envelope->domain)) {
    state_.context.dead_letters.dead_message(message.entry, state_.context.node,
                                             "its domain is one too many; raise limits/domains");
    return lose_update();
  }
  bool wanted = false;
  visit_served(entry.topic, [&](const Served& served) {
    wanted = wanted || selects(served.scope, served.selector, entry);
    if (entry.is_erasure() && served.selector.exact()) subscriber_.subscribe_again(served.key);
  });
  if (!wanted) subscriber_.end_if_unknown(message.subscription);
  state_.add_to_log(message.entry, message.nanos);
}

// Nothing says whom it was for, so every reader is told.
void ForeignInterests::lose_update() {
  const auto position = state_.log.add_loss();
  state_.log.when_shown(lifetime_.guard([this, position] {
    for (const auto& [id, served] : served_) {
      for (const auto& [domain, channel] : served.channels) {
        link_.send(FrameKind::gap, gap_frame(channel, {position}));
        link_.send(FrameKind::mark, ControlFrame{channel, position});
      }
    }
  }));
}

void ForeignInterests::show(const Slice& entry, std::int64_t nanos) {
  const auto& domain = entry.envelope->domain;
  visit_served(entry.front().topic, [&](Served& served) {
    const bool open = served.channels.contains(domain);
    const bool stale = nanos != 0 && nanos <= served.values_nanos;
    if ((!open && !served.placed) || stale) return;
    if (!selects(served.scope, served.selector, entry.front())) return;
    const auto channel = open_channel(served, domain);
    if (!open) link_.send(FrameKind::mark, ControlFrame{channel, entry.seq - 1});
    send_entries(FrameKind::entry, channel, entry);
  });
  marking_.by(loop_.now() + kMarkPause);
}

// So that a quiet subscriber's position does not fall out of the log.
void ForeignInterests::send_marks() {
  for (const auto& [id, served] : served_) {
    for (const auto& [domain, channel] : served.channels) {
      link_.send(FrameKind::mark, ControlFrame{channel, state_.log.head()});
    }
  }
}

Result<LogPage> ForeignInterests::read(const Request& request, const Selector& selector,
                                       const LogQuery& query) {
  auto& log = state_.log;
  const auto domain = request.domain.value_or("");
  const auto from = covered_from(domain, selector);
  if (!from || log.name_of(domain) != request.log) {
    return Error{Code::unavailable, "the log is not here for now; try again"};
  }
  return log.read(domain, selector, query, *from);
}

Names ForeignInterests::domains_of(const Served& served) const {
  if (served.scope.domain) return {*served.scope.domain};
  auto domains = state_.log.domains();
  if (!holds(domains, "")) domains.emplace_back();
  std::erase_if(domains, [&](const auto& domain) { return !in_scope(served.scope, domain); });
  return domains;
}

// The position after which the log has all that the selector matches; empty if no interest does.
std::optional<Seq> ForeignInterests::covered_from(const std::string& domain,
                                                  const Selector& selector) {
  std::optional<Seq> from;
  visit_served(selector.exact().value_or(""), [&](const Served& served) {
    const auto* subscription = find_or_null(state_.subscriptions, served.key);
    if (subscription == nullptr || !(subscription->confirmed || served.placed)) return;
    if (in_scope(served.scope, domain) && (served.selector.covers(selector) ||
                                           served.key == key_for(served.scope.domain, selector))) {
      from = std::min(from.value_or(subscription->from), subscription->from);
    }
  });
  return from;
}

void ForeignInterests::visit_served(std::string_view topic,
                                    absl::FunctionRef<void(Served&)> visit) {
  const auto visit_under = [&](const std::string& name) {
    for (auto at = by_topic_.lower_bound({name, 0}); at != by_topic_.end() && at->first == name;
         ++at) {
      visit(served_.at(at->second));
    }
  };
  visit_under("");
  if (!topic.empty()) visit_under(std::string{topic});
}

std::uint64_t ForeignInterests::open_channel(Served& served, const std::string& domain) {
  auto& channel = served.channels[domain];
  if (channel != 0) return channel;
  channel = ++last_channel_;
  link_.send(FrameKind::open_channel, ControlFrame{.id = served.id,
                                                   .number = channel,
                                                   .text = state_.log.name_of(domain),
                                                   .domain = domain});
  return channel;
}

void ForeignInterests::send_entries(FrameKind kind, std::uint64_t channel, Slice entries) {
  link_.send_with(kind, [&](std::string& out) {
    binary::put_varint(out, channel);
    encoder_.encode(out, entries, false);
  });
}

}  // namespace blaster::xmlblaster
