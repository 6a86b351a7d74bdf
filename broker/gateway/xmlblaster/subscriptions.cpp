#include "broker/gateway/xmlblaster/subscriptions.hpp"

#include "config/xml/element.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxNodeFilters = 10'000;
constexpr std::size_t kMaxKeptQueryBytes = 16 * kKiB;

bool may_choose(std::string_view id, const SessionName& caller) {
  if (!skip_prefix(id, kSubscriptionPrefix)) return false;
  return id.starts_with(SessionName{"", caller.login}.text()) ||
         id.starts_with(SessionName{caller.node, caller.login}.text());
}

}  // namespace

void SocketSubscriptions::clear() {
  for (const auto& [number, subscription] : std::exchange(by_number_, {})) {
    context_.filters -= subscription.query.filters.size();
  }
  by_id_.clear();
  by_query_.clear();
  unsaved_.clear();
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

SocketSubscription* SocketSubscriptions::repeated_by(const Query& query) {
  const auto* same_id = find_or_null(by_id_, query.id);
  if (query.multi && same_id == nullptr) return nullptr;
  for (const auto number : with_key(query)) {
    auto* earlier = find(number);
    if (earlier->query.domain != query.domain) continue;
    if (same_id == nullptr || *same_id == number) return earlier;
  }
  if (same_id == nullptr) return nullptr;
  throw XmlBlasterError{
      codes::kSubscribeId,
      cite(query.id) + " is the id of another subscription; unSubscribe that first"};
}

void SocketSubscriptions::check(const Query& query) const {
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
  if (query.initial && deliveries_.bytes() > kMaxFoundBytes) {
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
  if (auto* earlier = repeated_by(query)) {
    context_.filters += query.filters.size() - earlier->query.filters.size();
    earlier->query = std::move(query);
    set_record(*earlier, unit);
    if (!earlier->query.initial) return confirm(earlier->number, true, call);
    ++history_reads_;
    return send_history(earlier->number, true, call);
  }
  if (options_.single_updates && !with_key(query).empty()) query.initial = false;
  auto id =
      query.id.empty() ? fmt::format("{}{}", kSubscriptionPrefix, context_.next_nanos()) : query.id;
  auto& subscription = add(last_number_ + 1, std::move(id), std::move(query));
  set_record(subscription, unit);
  start(subscription, call);
}

SocketSubscription& SocketSubscriptions::add(std::uint64_t number, std::string id, Query query) {
  last_number_ = number;
  context_.filters += query.filters.size();
  by_id_.emplace(id, number);
  by_query_.emplace(query.kind, query.text, number);
  return by_number_[number] = {number, std::make_shared<const std::string>(std::move(id)),
                               std::move(query)};
}

// As in xmlBlaster, a persistent subscription makes its session persistent.
void SocketSubscriptions::set_record(SocketSubscription& subscription, const MsgUnit& unit) {
  auto& record = subscription.record;
  if (!subscription.query.persistent) {
    record.reset();
    return checkpointer_.remove(RecordName::Kind::subscription, subscription.number);
  }
  if (!record) {
    record = std::make_unique<SubscriptionRecord>(
        SubscriptionRecord{.id = *subscription.id, .created_millis = context_.loop.wall_millis()});
  }
  record->key = unit.key;
  record->qos = unit.qos;
  checkpointer_.open();
  unsaved_.insert(subscription.number);
}

// The core sends each topic's current value by itself. More than that takes a `get`.
void SocketSubscriptions::start(SocketSubscription& subscription, const SocketCallPtr& call) {
  const auto& query = subscription.query;
  const auto number = subscription.number;
  const bool history = query.initial && query.history > 1;
  if (history) ++history_reads_;
  auto request = query.request(Op::subscribe);
  request.sub = std::to_string(number);
  request.initial = query.initial && !history;
  request.progress = query.persistent;
  core_.ask(request, [this, number, history, call](Reply& reply) {
    if (!reply.error) {
      return history ? send_history(number, false, call) : confirm(number, false, call);
    }
    if (const auto* refused = find(number)) call->refuse(refused->query.refusal(*reply.error));
    remove(number);
    if (history) end_history_read();
  });
}

void SocketSubscriptions::send_history(std::uint64_t number, bool repeat,
                                       const SocketCallPtr& call) {
  const auto* subscription = find(number);
  if (subscription == nullptr) {
    end_history_read();
    return confirm(number, repeat, call);
  }
  const auto send = [this, number, repeat, call](const std::vector<FoundValue>& found) {
    if (auto* receiver = find(number)) {
      for (const auto& one : found) {
        push(*receiver, one.message, true);
        if (repeat || one.log.empty()) continue;
        auto& end = receiver->history_end[{one.log, std::string{one.message.front().topic}}];
        end = std::max(end, one.message.seq);
      }
    }
    end_history_read();
    confirm(number, repeat, call);
  };
  const auto give_up = [this, number, repeat, call](const XmlBlasterError& refusal) {
    if (!repeat) remove(number);
    end_history_read();
    call->refuse(refusal);
  };
  fetch_history(context_, core_, subscription->query, send, give_up);
}

void SocketSubscriptions::end_history_read() {
  --history_reads_;
  core_.resume();
}

void SocketSubscriptions::confirm(std::uint64_t number, bool repeat, const SocketCallPtr& call) {
  const auto* subscription = find(number);
  if (subscription == nullptr) {
    return call->refuse({codes::kTryAgain, "the subscription ended as it began; subscribe again"});
  }
  auto reply = qos_unit(fmt::format("<qos>{}<subscribe id='{}'/><isSubscribe/></qos>",
                                    repeat ? "<state id='WARNING' info='subscribed already'/>" : "",
                                    xml::escape(*subscription->id)));
  if (!subscription->record) return call->answer(std::move(reply));
  checkpointer_.flush(
      [this, alive = lifetime_.watch(), number, repeat, call, reply](const Fault& fault) {
        if (!fault) return call->answer(reply);
        if (!repeat && !alive.expired()) remove(number);
        call->refuse(XmlBlasterError{*fault});
      });
}

void SocketSubscriptions::unsubscribe(const MsgUnit& unit, const SocketCallPtr& call) {
  const auto query = Query::parse(unit, context_.node);
  const auto* by_id = find_or_null(by_id_, query.text);
  if (query.kind == Query::Kind::exact && by_id != nullptr) return remove_all({*by_id}, call);
  auto numbers = with_key(query);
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
  fetch_topics(context_, core_, query, finish, refusing(call));
}

void SocketSubscriptions::remove_all(const Numbers& numbers, const SocketCallPtr& call) {
  std::string units;
  for (const auto number : numbers) {
    const auto* subscription = find(number);
    if (subscription == nullptr) continue;
    units += qos_unit("<qos><subscribe id='" + xml::escape(*subscription->id) +
                      "'/><isUnSubscribe/></qos>");
    remove(number);
  }
  checkpointer_.flush([call, units](const Fault& /*fault*/) { call->answer(units); });
}

void SocketSubscriptions::remove(std::uint64_t number) {
  const auto removed = by_number_.extract(number);
  if (!removed) return;
  const auto& subscription = removed.mapped();
  context_.filters -= subscription.query.filters.size();
  by_id_.erase(*subscription.id);
  by_query_.erase({subscription.query.kind, subscription.query.text, number});
  checkpointer_.remove(RecordName::Kind::subscription, number);
  core_.later([this, number] {
    Request request{.op = Op::unsubscribe, .sub = std::to_string(number)};
    core_.ask(request, [](Reply& /*reply*/) {});  // The core may have ended it already.
  });
}

void SocketSubscriptions::checkpoint() {
  for (const auto number : std::exchange(unsaved_, {})) {
    const auto* subscription = find(number);
    if (subscription == nullptr || !subscription->record) continue;
    checkpointer_.put(RecordName::Kind::subscription, number,
                      binary::encode(*subscription->record));
  }
}

void SocketSubscriptions::revive(const StoredRecord& stored) {
  auto record = binary::decode<SubscriptionRecord>(stored.head);
  const auto number = stored.name.number;
  auto& subscription =
      add(number, record.id, Query::parse({record.qos, record.key}, context_.node));
  subscription.query.content = true;
  auto request = subscription.query.request(Op::subscribe);
  request.sub = std::to_string(number);
  request.initial = false;
  request.progress = true;
  request.since = std::max<std::int64_t>(context_.loop.wall_millis() - record.created_millis, 0);
  for (const auto& position : record.positions)
    request.after.push_back({position.log, position.seq});
  subscription.record = std::make_unique<SubscriptionRecord>(std::move(record));
  core_.ask(request, [this, number](Reply& reply) {
    const auto* refused = reply.error ? find(number) : nullptr;
    if (refused == nullptr) return;
    report(*refused, "has ended: " + reply.error->message);
    remove(number);
  });
}

}  // namespace blaster::xmlblaster
