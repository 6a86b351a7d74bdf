#include "broker/gateway/xmlblaster/subscriptions.hpp"

#include "broker/routing/router.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxNodeFilters = 10'000;
constexpr std::size_t kMaxKeptQueryBytes = 16 * kKiB;
// Long enough for a slave that is linked to its master to read what it has missed.
constexpr std::chrono::minutes kCatchingUpTime{1};

bool may_choose(std::string_view id, const SessionName& caller) {
  if (!skip_prefix(id, kSubscriptionPrefix)) return false;
  return id.starts_with(caller.login) || id.starts_with(SessionName{"", caller.login}.text()) ||
         id.starts_with(SessionName{caller.node, caller.login}.text());
}

bool is_cut_off(const SocketContext& context, const Query& query) {
  const auto linked = [&](const auto& node) { return context.broker.has_link_to(node); };
  const auto lacks_link = [&](const Source& source) {
    const auto& hop = *source.hop;
    return !hop.local() && !hop.has_member(context.node) && std::ranges::none_of(hop.nodes, linked);
  };
  return std::ranges::any_of(context.broker.router().sources({query.domain}, {}), lacks_link);
}

std::string subscribed(const std::string& id, const Query& query, bool warning) {
  auto qos = fmt::format("<qos>{}<subscribe id='{}'/>",
                         warning ? "<state id='WARNING' info='subscribed already'/>" : "",
                         xml::escape(id));
  return qos_unit(qos + query.bounced + "<isSubscribe/></qos>");
}

}  // namespace

FeedOptions SubscriptionRecord::feed_options(std::uint64_t number, const Query& query) const {
  return {.name = std::to_string(number),
          .tracking = Tracking::all,
          .screened = true,
          .label = label_for(id, query.oneway),
          .data = binary::encode(*this)};
}

void SocketSubscriptions::clear() {
  lifetime_.renew();
  ending_.cancel();
  for (const auto& [number, subscription] : by_number_) {
    context_.filters -= subscription.query.filters.size();
  }
  by_number_.clear();
  by_id_.clear();
  by_query_.clear();
}

Names SocketSubscriptions::ids() const {
  Names ids;
  for (const auto& [id, number] : by_id_) ids.push_back(id);
  return ids;
}

std::size_t SocketSubscriptions::count_for(std::string_view oid) const {
  return with_key({.text = std::string{oid}}).size();
}

// Oldest first. A key that names no domain covers those that do.
SocketSubscriptions::Numbers SocketSubscriptions::with_key(const Query& query) const {
  Numbers numbers;
  for (auto entry = by_query_.lower_bound({query.kind, query.text, 0}); entry != by_query_.end();
       ++entry) {
    const auto& [kind, text, number] = *entry;
    if (kind != query.kind || text != query.text) break;
    const auto& domain = by_number_.at(number).query.domain;
    if (!query.domain || !domain || domain == query.domain) numbers.push_back(number);
  }
  return numbers;
}

SocketSubscriptions::Numbers SocketSubscriptions::with_id(const std::string& id) const {
  Numbers numbers;
  for (auto at = by_id_.lower_bound({id, 0}); at != by_id_.end() && at->first == id; ++at) {
    numbers.push_back(at->second);
  }
  return numbers;
}

// One with other filters is not counted, or it would lose what the first one's reject.
std::pair<SocketSubscription*, SocketSubscriptions::Repeat> SocketSubscriptions::repeated_by(
    const Query& query) {
  std::pair<SocketSubscription*, Repeat> found{nullptr, Repeat::no};
  if (query.multi && query.id.empty() && !options_.single_updates) return found;
  for (const auto number : with_key(query)) {
    auto* earlier = find(number);
    if (earlier->query.domain != query.domain) continue;
    const bool same_id = earlier->record.id == query.id;
    const bool counts =
        options_.single_updates && earlier->query.filters.text == query.filters.text;
    const auto how = !query.multi ? Repeat::same_query
                     : counts     ? Repeat::counted
                     : same_id    ? Repeat::same_id
                                  : Repeat::no;
    if (same_id) return {earlier, how};
    if (found.first == nullptr && how != Repeat::no) found = {earlier, how};
  }
  return found;
}

void SocketSubscriptions::check(const Query& query) const {
  if (query.finds_nothing()) {
    throw XmlBlasterError{
        codes::kIllegalArgument,
        "the key names no topic; give it an oid, or queryType='XPATH' or 'DOMAIN'"};
  }
  if (!options_.callback) {
    throw XmlBlasterError{codes::kNoCallback,
                          "to subscribe, connect with a <callback type='SOCKET'>"};
  }
  if (query.id.size() > 2 * kMaxNameBytes ||
      !(query.id.empty() || options_.cluster_node || may_choose(query.id, name_))) {
    throw XmlBlasterError{codes::kSubscribeId,
                          "a subscription's id must start with {}client/{} and have at most {} "
                          "bytes",
                          kSubscriptionPrefix, name_.login, 2 * kMaxNameBytes};
  }
  if (!query.filters.empty() && context_.filters + query.filters.size() > kMaxNodeFilters) {
    throw XmlBlasterError{codes::kExhausted, "this node has its limit of {} content filters",
                          kMaxNodeFilters};
  }
  if (query.initial && core_.queue().bytes() > kMaxFoundBytes) {
    throw XmlBlasterError{codes::kQueueFull,
                          "the callback queue has no room for initial updates; "
                          "acknowledge the updates that wait, then subscribe"};
  }
}

void SocketSubscriptions::subscribe(const MsgUnit& unit, const SocketCallPtr& call) {
  if (unit.key.size() + unit.qos.size() > kMaxKeptQueryBytes) {
    throw XmlBlasterError{codes::kTooLarge, "a subscription's key and qos may have {} KiB",
                          kMaxKeptQueryBytes / kKiB};
  }
  auto query = Query::parse(unit, context_.node);
  query.content = true;  // Subscribers always get it.
  check(query);
  if (query.persistent) make_persistent_();  // As in xmlBlaster.
  if (const auto [earlier, how] = repeated_by(query); earlier != nullptr) {
    return repeat(*earlier, how, unit, std::move(query), call);
  }
  if (options_.single_updates && !with_key(query).empty()) query.initial = false;
  SubscriptionRecord record{query.id, std::string{unit.key}, std::string{unit.qos}};
  if (record.id.empty())
    record.id = fmt::format("{}{}", kSubscriptionPrefix, context_.next_nanos());
  start(add(last_number_ + 1, std::move(record), std::move(query)), call);
}

void SocketSubscriptions::repeat(SocketSubscription& earlier, Repeat how, const MsgUnit& unit,
                                 Query query, const SocketCallPtr& call) {
  auto reply = subscribed(earlier.record.id, query, how == Repeat::same_query);
  const bool counted = how == Repeat::counted;
  const bool initial =
      query.initial && !counted && (how == Repeat::same_id || query.kind == Query::Kind::exact);
  if (counted) ++earlier.record.repeats;
  if (!counted || (query.persistent && !earlier.query.persistent)) {
    context_.filters += query.filters.size() - earlier.query.filters.size();
    earlier.query = std::move(query);
    earlier.record.key = unit.key;
    earlier.record.qos = unit.qos;
    if (!std::exchange(earlier.consumers, {}).empty()) look_for_queues(earlier);
  }
  amend(earlier);
  if (!initial) return answer_when_saved(call, std::move(reply));
  ++history_reads_;
  send_history(earlier.number, false, call, std::move(reply));
}

SocketSubscription& SocketSubscriptions::add(std::uint64_t number, SubscriptionRecord record,
                                             Query query) {
  last_number_ = std::max(last_number_, number);
  context_.filters += query.filters.size();
  if (record.ended_millis == 0) {
    by_id_.emplace(record.id, number);
    by_query_.emplace(query.kind, query.text, number);
  }
  return by_number_[number] = {number, std::move(record), std::move(query)};
}

void SocketSubscriptions::amend(const SocketSubscription& subscription) {
  core_.feeds().amend(subscription.record.feed_options(subscription.number, subscription.query));
}

// The core sends each topic's current value by itself. More than that takes a `get`.
void SocketSubscriptions::start(SocketSubscription& subscription, const SocketCallPtr& call) {
  const auto& query = subscription.query;
  const auto number = subscription.number;
  const bool history = query.initial && query.history > 1;
  if (history) ++history_reads_;
  auto request = query.request(Op::subscribe);
  request.initial = query.initial && !history;
  request.latest = query.newest_only;
  request.options->consumable = true;
  const bool blind = !*request.initial;
  const auto started = [this, number, history, blind, call,
                        reply =
                            subscribed(subscription.record.id, query, false)](const Fault& fault) {
    const auto* made = find(number);
    if (!fault && made != nullptr && blind) look_for_queues(*made);
    if (!fault) return history ? send_history(number, true, call, reply) : call->answer(reply);
    call->refuse(made != nullptr ? made->query.refusal(*fault) : XmlBlasterError{*fault});
    remove(number);
    if (history) end_history_read();
  };
  core_.subscribe(subscription.record.feed_options(number, query), std::move(request),
                  lifetime_.guard(started));
}

void SocketSubscriptions::send_history(std::uint64_t number, bool is_new, const SocketCallPtr& call,
                                       std::string reply) {
  const auto* subscription = find(number);
  if (subscription == nullptr) {
    end_history_read();
    return call->refuse({codes::kTryAgain, "the subscription ended as it began; subscribe again"});
  }
  const auto send = [this, number, is_new, call,
                     reply = std::move(reply)](const std::vector<FoundValue>& found) {
    if (auto* receiver = find(number)) {
      for (const auto& value : found) push_history(*receiver, value, is_new);
    }
    end_history_read();
    answer_when_saved(call, reply);
  };
  const auto give_up = [this, number, is_new, call](const XmlBlasterError& refusal) {
    if (is_new) remove(number);
    end_history_read();
    call->refuse(refusal);
  };
  fetch_history(context_, core_, subscription->query, lifetime_.guard(send),
                lifetime_.guard(give_up));
}

void SocketSubscriptions::push_history(SocketSubscription& subscription, const FoundValue& value,
                                       bool is_new) {
  const auto message = value.message.front();
  const auto* feed = core_.feed(std::to_string(subscription.number));
  if (feed == nullptr || is_consumable(message) || is_kept_from_node(message)) return;
  if (is_new && !value.log.empty()) {
    auto& end = subscription.history_end[{value.log, std::string{message.topic}}];
    end = std::max(end, message.seq);
  }
  core_.push({.message = value.message, .label = feed->label, .initial = true});
}

void SocketSubscriptions::end_history_read() {
  --history_reads_;
  core_.resume();
}

void SocketSubscriptions::answer_when_saved(const SocketCallPtr& call, std::string reply) {
  core_.save([call, reply = std::move(reply)](const Fault& fault) {
    fault ? call->refuse(XmlBlasterError{*fault}) : call->answer(reply);
  });
}

void SocketSubscriptions::unsubscribe(const MsgUnit& unit, const SocketCallPtr& call) {
  const auto query = Query::parse(unit, context_.node);
  if (query.finds_nothing()) return call->answer();
  auto numbers = query.kind == Query::Kind::exact ? with_id(query.text) : Numbers{};
  if (!numbers.empty()) return remove_all(numbers, call);
  numbers = with_key(query);
  // An xmlBlaster slave subscribes once for each of its clients, and unsubscribes once for each.
  if (options_.cluster_node && !numbers.empty()) return remove_all({numbers.back()}, call);
  if (query.kind == Query::Kind::exact) return remove_all(numbers, call);

  const auto finish = [this, numbers, call](const std::vector<FoundValue>& found) mutable {
    for (const auto& one : found) {
      const auto message = one.message.front();
      const auto exact =
          with_key({.text = std::string{message.topic}, .domain = message.envelope->domain});
      numbers.insert(numbers.end(), exact.begin(), exact.end());
    }
    remove_all(numbers, call);
  };
  fetch_topics(context_, core_, query, lifetime_.guard(finish), refusing(call));
}

void SocketSubscriptions::remove_all(const Numbers& numbers, const SocketCallPtr& call) {
  std::string units;
  for (const auto number : std::set(numbers.begin(), numbers.end())) {
    auto* subscription = find(number);
    if (subscription == nullptr) continue;
    units += qos_unit("<qos><subscribe id='" + xml::escape(subscription->record.id) +
                      "'/><isUnSubscribe/></qos>");
    subscription->record.repeats-- > 0 ? amend(*subscription) : remove(number);
  }
  core_.save([call, units](const Fault& /*fault*/) { call->answer(units); });
}

void SocketSubscriptions::remove(std::uint64_t number) {
  const auto removed = by_number_.extract(number);
  if (!removed) return;
  const auto& subscription = removed.mapped();
  context_.filters -= subscription.query.filters.size();
  by_id_.erase({subscription.record.id, number});
  by_query_.erase({subscription.query.kind, subscription.query.text, number});
  core_.unsubscribe(std::to_string(number));
}

void SocketSubscriptions::revive(bool persistent) {
  Names dropped;
  const auto drop = [&](const Feed& feed, const std::exception& problem) {
    context_.dead_letters.warn(fmt::format("a subscription of {} can no longer be served: {}",
                                           cite(name_.text()), problem.what()));
    dropped.push_back(feed.options.name);
  };
  for (const auto& [number, feed] : core_.feeds().all()) {
    try {
      persistent ? revive(feed) : dropped.push_back(feed.options.name);
    } catch (const XmlBlasterError& refusal) {
      drop(feed, refusal);
    } catch (const binary::Malformed& damage) {
      drop(feed, damage);
    }
  }
  for (const auto& name : dropped) core_.unsubscribe(name);
  // The time of their end is stored before anything newer can be.
  if (ending_.armed()) core_.save([](const Fault& /*fault*/) {});
}

// One that was not persistent ends with the restart, but what it was owed by then must still come.
void SocketSubscriptions::revive(const Feed& feed) {
  auto record = binary::decode<SubscriptionRecord>(feed.options.data);
  auto query = Query::parse({record.qos, record.key}, context_.node);
  query.content = true;
  const bool ends = !query.persistent && record.ended_millis == 0;
  if (ends) record.ended_millis = context_.start_millis;
  if (record.ended_millis != 0) ending_.after(kCatchingUpTime);
  const auto number = text::number<std::uint64_t>(feed.options.name).value_or(0);
  auto& subscription = add(number, std::move(record), std::move(query));
  subscription.revived = true;
  subscription.had_before_restart = subscription.record.dirty_reads;
  if (ends) amend(subscription);
  if (!subscription.query.newest_only) return;
  for (Seq after = 0; const auto* update = core_.queue().first_after(after);) {
    after = update->number;
    if (!update->label || *update->label != *feed.label) continue;
    replace_queued(subscription, update->message.front(), after);
  }
}

// With its client away, the queue is full for as long as any of them has more to bring.
void SocketSubscriptions::drop_ended() {
  const bool cut_off = std::ranges::any_of(by_number_, [this](const auto& entry) {
    return entry.second.record.ended_millis != 0 && is_cut_off(context_, entry.second.query);
  });
  const bool busy = core_.connected() ? !core_.queue().empty() : core_.queue().full();
  if (std::exchange(was_cut_off_, cut_off) || cut_off || busy)
    return ending_.after(kCatchingUpTime);
  for (auto at = by_number_.begin(); at != by_number_.end();) {
    const auto& subscription = (at++)->second;
    if (subscription.record.ended_millis != 0) remove(subscription.number);
  }
}

}  // namespace blaster::xmlblaster
