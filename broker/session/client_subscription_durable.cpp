// How a durable ClientSubscription opens.
//
// Masters keep its positions, and it reads no log before it has been given its position there.
// First it asks the domain for one, naming no log. A sole master answers with its log and the
// position, which it makes if need be. Where rules on content split the domain, the answer says
// only whether some master has a position (see split_durables).
//
// Then it looks for its logs as any subscription does. For each that is new to it, be that another
// master's or one that replaces a lost log, it asks by name. In a split domain that takes up to two
// calls: one looks for a position, and one makes it.
//
// What fails for want of a master is asked again, and the client's `ok` does not wait for that.

#include "broker/routing/calls.hpp"
#include "broker/routing/split_durables.hpp"
#include "broker/session/client_subscription.hpp"
#include "broker/session/common/passing.hpp"

namespace blaster {

Command ClientSubscription::durable_command(Op op) const {
  const auto& selector = options().selector.text();
  Request request{.op = op,
                  .domain = options().scope.domain,
                  .topic = selector.topic,
                  .xpath = selector.xpath,
                  .durable = durable_->name};
  if (selector.literal) request.options = {.literal_topic = true};
  return {std::move(request), *owner_.caller};
}

void ClientSubscription::open_durable() {
  if (ended()) return;
  auto& logs = durable_->logs;
  std::erase_if(logs, [this](const auto& entry) {
    return !entry.second.known && !entry.second.asking && reader_of(entry.first) == nullptr;
  });
  if (logs.empty() && durable_->past.empty()) return ask_for_position("");
  Names due;
  for (auto& [name, log] : logs) {
    if (!log.known && !std::exchange(log.asking, true)) due.push_back(name);
  }
  for (const auto& name : due) ask_for_position(name);
  if (!respond_ || !durable_->placed || awaits_positions()) return;
  // What it waited for has failed, or gone.
  confirm();
  Subscription::place();
}

void ClientSubscription::ask_for_position(const std::string& log) {
  if (ended()) return;
  auto command = durable_command(Op::open_durable);
  auto& request = command.request;
  request.log = log;
  request.after = durable_->after;
  // A master may be reached by two ways, so only a look that makes nothing tells what it had.
  request.stop = !durable_->past.empty() && !durable_->logs[log].absent;
  // A master that has been added, or was out of reach, has no record of when the subscription
  // began, so all of its log is owed.
  if (durable_->past == split_durables::kResumed) request.after.push_back({.log = log});
  // A new position must not lie after the time of the `ok`, however long this takes to arrive.
  constexpr Millis kTravel{250};
  const auto age = std::chrono::ceil<Millis>(node_.loop.now() - options().since);
  if (age.count() > 0) request.since = (age + kTravel).count();
  auto answered = [this, log](Reply&& reply) { durable_opened(log, reply); };
  node_.calls->call(std::move(command), {lifetime_.watch(), std::move(answered)});
}

void ClientSubscription::durable_opened(const std::string& asked_log, const Reply& reply) {
  const bool by_name = !asked_log.empty();
  if (reply.error) {
    // A log that no master owns is about to go, unless its master keeps no positions at all.
    const bool disowned = by_name && reply.error->code == Code::bad_request;
    if (!is_passing(reply.error) && !disowned) return end(*reply.error);
    if (by_name) {
      auto& log = durable_->logs[asked_log];
      log.asking = false;
      log.failed = true;
    } else {
      confirm();
    }
    timer_.by(node_.loop.now() + Millis{200});
    if (!disowned) return;
    // Only the answers of all masters to a request that names no log tell which.
    auto look = durable_command(Op::open_durable);
    look.request.stop = look.request.force = true;
    auto answered = [this](Reply&& found) {
      if (found.error && found.error->code == Code::bad_request) end(*found.error);
    };
    return node_.calls->call(std::move(look), {lifetime_.watch(), std::move(answered)});
  }
  if (by_name && !reply.seq) {
    durable_->logs[asked_log].absent = true;
    return ask_for_position(asked_log);
  }
  if (!durable_->opened) {
    for (const auto& position : durable_->after) start_at(position.log, cursor_at(position));
  }
  if (reply.state) {
    durable_->past = *reply.state;
  } else {
    take_position(reply);
  }
  durable_->opened = true;
  Subscription::place();
}

void ClientSubscription::take_position(const Reply& reply) {
  const auto name = reply.log.value_or("?");
  auto& log = durable_->logs[name];
  log.asking = false;
  if (std::exchange(log.known, true)) return;
  LogCursor cursor{.position = reply.seq.value_or(0)};
  auto& after = durable_->after;
  const auto given = std::ranges::find(after, name, &Position::log);
  const bool unseen = given == after.end();
  if (!unseen && given->seq != 0) {
    cursor.seen = given->seq;
    cursor.time = given->time.value_or(0);
  }
  // A client that comes back with no position was cut off during its initial values.
  const bool starts = durable_->past.empty()
                          ? !durable_->opened && (reply.body || (!options().fresh && after.empty()))
                          : unseen && (log.absent || !options().fresh);
  if (starts && durable_->initial) cursor.values_after = 0;
  // It starts as a new one does, but may be an old one, to which earlier messages were owed.
  if (log.absent && unseen && durable_->past == split_durables::kUnsure) log.gap = *cursor.position;
  if (!unseen) after.erase(given);
  restart_at(name, cursor);
}

// A new subscription is confirmed once the masters in reach hold their logs for it. One that is
// resumed loses nothing by leaving before that.
bool ClientSubscription::awaits_positions() const {
  if (!durable_ || !respond_ || durable_->past == split_durables::kResumed) return false;
  return std::ranges::any_of(durable_->logs, [](const auto& entry) {
    return !entry.second.known && !entry.second.failed;
  });
}

void ClientSubscription::on_placed() {
  if (durable_) durable_->placed = true;
  if (!awaits_positions()) confirm();
}

void ClientSubscription::on_opened(LogReader& reader) {
  if (durable_ && !durable_->logs[reader.topic_log().log()].known) timer_.soon();
}

bool ClientSubscription::may_start(LogReader& reader) {
  if (!durable_) return true;
  if (awaits_positions()) return false;
  confirm();
  auto& log = durable_->logs[reader.topic_log().log()];
  if (const auto through = std::exchange(log.gap, 0)) on_gap(reader, {through});
  return log.known;
}

}  // namespace blaster
