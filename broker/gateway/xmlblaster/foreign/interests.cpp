#include "broker/gateway/xmlblaster/foreign/interests.hpp"

#include "broker/routing/routing_context.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

// Updates that have waited at the other node come at once, and the core needs a few turns to place
// its interests again.
constexpr Millis kSettlingTime{200};
constexpr std::size_t kMaxForeignTailBytes = 8 * kMiB;
constexpr std::size_t kMaxHeldUpdates = 64;  // xmlBlaster has one under way.

}  // namespace

std::vector<ForeignMessage> messages_in(ForeignState& state, std::string_view body) {
  auto& context = state.context;
  std::vector<ForeignMessage> messages;
  while (!body.empty()) try {
      messages.push_back(ForeignMessage::parse(take_unit(body), state.peer.id, context.node,
                                               context.loop.wall_millis()));
    } catch (const XmlBlasterError& refusal) {
      context.dead_letters.warn(
          fmt::format("a message from {} cannot be read: {}", state.peer.id, refusal.what()));
    }
  return messages;
}

ForeignInterests::ForeignInterests(ForeignState& state, Link& link) : state_{state}, link_{link} {
  settling_.after(kSettlingTime);
  tidying_.after(2 * kSettlingTime);
}

void ForeignInterests::receive(FrameKind kind, binary::Input body) {
  if (kind == FrameKind::drop_interest) {
    served_.erase(binary::decode<ControlFrame>(body.rest()).id);
    return tidying_.by(state_.context.loop.now() + kSettlingTime);
  }
  const auto frame = binary::decode<InterestFrame>(body.rest());
  auto selector = Selector::compile(frame.selector);
  if (!selector) return refuse(frame.id, selector.error());
  if (auto fault = check_foreign_oid(selector->exact().value_or("")))
    return refuse(frame.id, *fault);
  auto key = key_for(frame.domain, *selector);
  served_.insert_or_assign(
      frame.id,
      Served{{frame.domain, frame.except, frame.only}, std::move(*selector), std::move(key)});
  ++placing_;
  subscribe(frame);
}

void ForeignInterests::subscribe(const InterestFrame& frame) {
  const auto& key = served_.at(frame.id).key;
  if (state_.subscriptions.contains(key)) return read_values(frame);
  add_subscription(key, false, [this, frame](const Fault& fault) {
    if (fault) refuse(frame.id, *fault);
    read_values(frame);
  });
}

void ForeignInterests::add_subscription(const std::string& key, bool initial,
                                        std::function<void(const Fault&)> done) {
  auto& context = state_.context;
  const auto wanted =
      fmt::format("{}{}-{}", kSubscriptionPrefix, context.node, context.next_nanos());
  const auto qos = fmt::format("<qos><subscribe id='{}'/><initialUpdate>{}</initialUpdate></qos>",
                               xml::escape(wanted), initial);
  const auto answered = [this, key, wanted,
                         done = std::move(done)](const Result<std::string_view>& body) {
    if (!body) return done(body.error());
    // For a topic that it has already, the other node counts, and answers with the first id.
    auto id = attribute_in(*body, "subscribe", "id");
    if (id.empty()) id = wanted;
    if (!state_.subscriptions.emplace(key, id).second) unsubscribe(id);
    done({});
  };
  state_.caller->call("subscribe", query_unit(qos, key), lifetime_.guard(answered));
}

void ForeignInterests::read_values(const InterestFrame& frame) {
  const auto* served = find_or_null(served_, frame.id);
  const auto resumes = [this](const Position& position) {
    return position.seq != kNoPosition && std::ranges::any_of(state_.logs, [&](const auto& log) {
             return log.second.log == position.log;
           });
  };
  if (served == nullptr || !frame.values || std::ranges::any_of(frame.after, resumes)) {
    return place(frame, {});
  }
  const auto answered = [this, frame](const Result<std::string_view>& body) {
    if (!body) refuse(frame.id, body.error());
    place(frame, body ? messages_in(state_, *body) : std::vector<ForeignMessage>{});
  };
  state_.caller->call("get", query_unit("<qos/>", served->key), lifetime_.guard(answered));
}

void ForeignInterests::place(const InterestFrame& frame, std::vector<ForeignMessage> values) {
  --placing_;
  auto* served = find_or_null(served_, frame.id);
  if (served == nullptr) {
    tidying_.by(state_.context.loop.now() + kSettlingTime);
    return pass_on_held();
  }
  for (const auto& position : frame.after) resume(frame.id, *served, position);
  if (frame.domain) open_channel(frame.id, *served, *frame.domain);
  std::ranges::stable_sort(values, {}, &ForeignMessage::nanos);
  for (auto& value : values) {
    value.subscription = find_or_default(state_.subscriptions, served->key);
    if (!selects(*served, value) || (!frame.fresh && is_on_its_way(value))) continue;
    const auto& domain = value.entry.envelope->domain;
    const auto channel = open_channel(frame.id, *served, domain);
    value.entry.seq = ++log_of(domain).head;
    send_entries(FrameKind::initial, channel, value.entry);
    if (frame.fresh) served->values_nanos = value.nanos;
  }
  for (const auto& [domain, channel] : served->channels) {
    link_.send(FrameKind::mark, ControlFrame{channel, log_of(domain).head});
  }
  served->placed = true;
  link_.send(FrameKind::interest_state, InterestState{frame.id, true, true});
  pass_on_held();
}

// What had been numbered when the last link broke may not have reached the mirror.
void ForeignInterests::resume(std::uint64_t id, Served& served, const Position& position) {
  const auto known = std::ranges::find_if(
      state_.logs, [&](const auto& log) { return log.second.log == position.log; });
  if (known == state_.logs.end()) {
    return link_.send(FrameKind::close_log, ControlFrame{.id = id, .text = position.log});
  }
  const auto channel = open_channel(id, served, known->first);
  if (position.seq == kNoPosition) return;
  link_.send(FrameKind::mark, ControlFrame{channel, position.seq});
  for (const auto& entry : known->second.tail) {
    if (entry.seq > position.seq && served.selector.matches(entry.front())) {
      send_entries(FrameKind::entry, channel, entry);
    }
  }
}

void ForeignInterests::refuse(std::uint64_t id, const Error& error) {
  served_.erase(id);
  link_.send(FrameKind::interest_state, InterestState{.id = id, .error = error});
}

void ForeignInterests::unsubscribe_unused() {
  std::set<std::string_view> used;
  for (const auto& [id, served] : served_) used.insert(served.key);
  std::erase_if(state_.subscriptions, [&](const auto& subscription) {
    if (!used.contains(subscription.first)) unsubscribe(subscription.second);
    return !used.contains(subscription.first);
  });
}

void ForeignInterests::unsubscribe(const std::string& id) {
  unsubscribing_.insert(id);
  state_.caller->call(
      "unSubscribe", query_unit("<qos/>", "<key oid='" + xml::escape(id) + "'/>"),
      lifetime_.guard([this, id](const auto& /*body*/) { unsubscribing_.erase(id); }));
}

ForeignState::NumberedUpdates& ForeignInterests::log_of(const std::string& domain) {
  auto& log = state_.logs[domain];
  if (log.log.empty()) log.log = short_name(state_.context.loop.random());
  return log;
}

std::uint64_t ForeignInterests::open_channel(std::uint64_t id, Served& served,
                                             const std::string& domain) {
  auto& channel = served.channels[domain];
  if (channel != 0) return channel;
  channel = ++last_channel_;
  const auto& log = log_of(domain);
  link_.send(FrameKind::open_channel,
             ControlFrame{.id = id, .number = channel, .text = log.log, .domain = domain});
  if (served.placed) link_.send(FrameKind::mark, ControlFrame{channel, log.head});
  return channel;
}

// There XPath sees the key that made the topic, which need not be this message's.
bool ForeignInterests::selects(const Served& served, const ForeignMessage& message) const {
  const auto entry = message.entry.front();
  if (!in_scope(served.scope, entry.envelope->domain) ||
      !served.selector.matches_topic(entry.topic)) {
    return false;
  }
  const auto* id = find_or_null(state_.subscriptions, served.key);
  return (id != nullptr && *id == message.subscription) || served.selector.matches_key(entry);
}

// Whether it must be in the other node's queue, which goes by priority and then by age, because the
// update that waits here is not behind it. As a value too it would come twice, and out of order.
bool ForeignInterests::is_on_its_way(const ForeignMessage& value) const {
  if (held_.empty() || held_.front().messages.empty() || value.read_dirty_here) return false;
  const auto& next = held_.front().messages.front();
  return next.subscription == value.subscription && next.nanos != 0 && next.nanos <= value.nanos &&
         next.entry.front().priority >= value.entry.front().priority;
}

void ForeignInterests::take_update(const Frame& frame) {
  if (held_.size() >= kMaxHeldUpdates) throw BrokenStream{"a node sends too many updates at once"};
  if (frame.oversized) {
    state_.context.dead_letters.warn("an update from " + state_.peer.id + " is too large");
  }
  held_.push_back(
      {frame.method == "update" ? std::string{frame.id} : "", messages_in(state_, frame.body)});
  pass_on_held();
}

void ForeignInterests::pass_on_held() {
  for (; !held_.empty() && placing_ == 0 && !settling_.armed() && !link_.backed_up();
       held_.pop_front()) {
    auto& [id, messages] = held_.front();
    bool persistent = false;
    for (auto& message : messages) {
      persistent = persistent || message.entry.envelope->persistent;
      if (!message.read_dirty_here) pass_on(std::move(message));
    }
    if (id.empty()) continue;
    const auto answer = [this, id = id, count = messages.size()] {
      state_.caller->acknowledge(id, count);
    };
    persistent ? receipts_.when_stored(answer) : answer();
  }
}

void ForeignInterests::pass_on(ForeignMessage message) {
  auto& entry = message.entry;
  const auto& domain = entry.envelope->domain;
  for (auto& [id, served] : served_) {
    const bool stale = message.nanos != 0 && message.nanos <= served.values_nanos;
    if (!served.placed || stale || !selects(served, message)) continue;
    const auto channel = open_channel(id, served, domain);
    if (entry.seq == 0) {
      entry.seq = ++log_of(domain).head;
      keep(log_of(domain), entry);
    }
    send_entries(FrameKind::entry, channel, entry);
  }
  // An earlier run of this node may have left the subscription behind.
  const auto& id = message.subscription;
  const auto is_its = [&id](const auto& subscription) { return subscription.second == id; };
  if (entry.seq == 0 && !id.empty() && id != "__subId:PtP" && !unsubscribing_.contains(id) &&
      std::ranges::none_of(state_.subscriptions, is_its)) {
    unsubscribe(id);
  }
  if (entry.envelope->op == Op::erase) subscribe_again(entry.front());
}

// Erasing a topic has ended the subscription that names it.
void ForeignInterests::subscribe_again(const Message& erasure) {
  std::set<std::string> keys;
  for (const auto& [id, served] : served_) {
    if (served.selector.exact() == erasure.topic) keys.insert(served.key);
  }
  for (const auto& key : keys) {
    state_.subscriptions.erase(key);
    // Its initial update is whatever has been published since.
    add_subscription(key, true, [](const Fault& /*fault*/) {});
  }
}

void ForeignInterests::keep(ForeignState::NumberedUpdates& log, const Slice& entry) {
  log.tail.push_back(entry.compacted());
  state_.tail_bytes += entry.bytes();
  for (; state_.tail_bytes > kMaxForeignTailBytes && !log.tail.empty(); log.tail.pop_front()) {
    state_.tail_bytes -= log.tail.front().bytes();
    log.dropped = log.tail.front().seq;
  }
}

void ForeignInterests::send_entries(FrameKind kind, std::uint64_t channel, Slice entries) {
  link_.send_with(kind, [&](std::string& out) {
    binary::put_varint(out, channel);
    encoder_.encode(out, entries, false);
  });
}

Result<LogPage> ForeignInterests::read(const Request& request, const Selector& selector,
                                       const LogQuery& query) {
  const auto* log = find_or_null(state_.logs, request.domain.value_or(""));
  if (log == nullptr || log->log != request.log) {
    return Error{Code::unavailable, "the log is not here for now; try again"};
  }
  using Kind = LogQuery::Kind;
  if (query.kind == Kind::verify) return LogPage{.through = std::min(query.after, log->head)};
  if (query.kind == Kind::locate) return LogPage{.through = log->dropped};
  if (query.kind == Kind::values) return LogPage{.through = query.through};
  PageBuilder builder{state_.context.loop, selector, query.after, query.through};
  auto next = std::ranges::upper_bound(log->tail, query.after, {}, &Slice::seq);
  while (next != log->tail.end() && builder.offer(*next)) ++next;
  auto page = builder.finish();
  if (query.after < log->dropped) page.gap = {std::min(log->dropped, query.through)};
  return page;
}

}  // namespace blaster::xmlblaster
