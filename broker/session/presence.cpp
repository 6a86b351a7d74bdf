#include "broker/session/presence.hpp"

#include "broker/forward/writes.hpp"
#include "broker/log/stored_slice.hpp"
#include "broker/session/work/proxy_context.hpp"

namespace blaster {
namespace {

constexpr std::size_t kValuesOfOne = 10'000;
constexpr std::size_t kBytesOfOne = 16 * kMiB;
constexpr std::size_t kRestoredAtOnce = 128 * kKiB;

Millis round_of(Millis grace) { return std::clamp(grace / 5, Millis{1}, Millis{2'000}); }

// One with a `ttl` is its publisher's to renew.
bool is_kept(const Slice& write) {
  return !write.front().fields().ttl && !write.envelope->transient;
}

}  // namespace

Presence::Hold::Hold(Presence& presence, const Caller& caller)
    : presence_{presence}, holder_{presence.holders_.insert(presence.holders_.end(), {caller})} {}

Fault Presence::Hold::own(Slice& write) {
  auto& node = presence_.node_;
  const auto& domain = write.envelope->domain;
  if (upstream_for(node, write.front(), 0).hop().by_content) {
    return Error{Code::bad_request,
                 "a rule on content sends this topic to another master than its domain's, where it "
                 "cannot be `ephemeral`; use a domain of its own"};
  }
  if (presence_.masters_.size() >= node.config.limits.domains &&
      !presence_.masters_.contains(domain)) {
    return Error{Code::full, node.self() +
                                 "'s clients have ephemeral values in too many domains; use one of "
                                 "those, or raise limits/domains"};
  }
  auto& owner = presence_.owner_in(domain, *holder_);
  auto envelope = *write.envelope;
  envelope.incarnation = node.incarnation;
  envelope.owner = holder_->owners.at(domain);
  if (is_kept(write)) envelope.serial = ++presence_.last_serial_;
  if (!owner.envelope || *owner.envelope != envelope) {
    owner.envelope = std::make_shared<const Envelope>(std::move(envelope));
  }
  write.envelope = owner.envelope;
  return presence_.remember(owner, write);
}

void Presence::Hold::forget(const std::string& domain, std::string_view topic) {
  if (holder_->owners.contains(domain))
    presence_.forget(presence_.owner_in(domain, *holder_), topic);
}

Presence::ValueOwner& Presence::owner_in(const std::string& domain, Holder& holder) {
  auto& number = holder.owners[domain];
  if (number == 0) number = ++last_owner_;
  const auto [master, added] = masters_.try_emplace(domain);
  auto& owner = master->second.owners[number];
  owner.holder = &holder;
  if (added) report_alive(domain, master->second);
  round_timer_.by(node_.loop.now() + round_of(node_.config.grace));
  return owner;
}

Fault Presence::remember(ValueOwner& owner, const Slice& write) {
  const auto message = write.front();
  const auto* former = find_or_null(owner.values, message.topic);
  const auto freed = former != nullptr ? former->bytes() : 0;
  const bool kept = is_kept(write);
  if (kept && ((former == nullptr && owner.values.size() >= kValuesOfOne) ||
               owner.bytes - freed + write.bytes() > kBytesOfOne)) {
    return Error{Code::full,
                 "a session's ephemeral values in one domain may be 10,000, of 16 MiB together; "
                 "erase some, or publish without `ephemeral`"};
  }
  if (kept && bytes_ - freed + write.bytes() > node_.config.limits.value_bytes) {
    return Error{Code::full,
                 "the ephemeral values of " + node_.self() +
                     "'s clients fill limits/valueBytes; erase some, or raise the limit"};
  }
  if (!write.envelope->transient) forget(owner, message.topic);
  if (!kept) return std::nullopt;
  owner.values.emplace(message.topic, write);
  owner.bytes += write.bytes();
  bytes_ += write.bytes();
  return std::nullopt;
}

void Presence::forget(ValueOwner& owner, std::string_view topic) {
  const auto found = owner.values.find(topic);
  if (found == owner.values.end()) return;
  owner.bytes -= found->second.bytes();
  bytes_ -= found->second.bytes();
  owner.values.erase(found);
}

void Presence::forget_replaced(Master& master, const Reply& reply) try {
  const auto replaced = binary::decode<ReplacedValues>(reply.body.value_or(""));
  for (const auto& [number, topic, serial] : replaced.entries) {
    auto* owner = find_or_null(master.owners, number);
    const auto* value = owner == nullptr ? nullptr : find_or_null(owner->values, topic);
    if (value != nullptr && value->envelope->serial == serial) forget(*owner, topic);
  }
} catch (const binary::Malformed& problem) {
  node_.loop.log(
      Severity::warning,
      std::string{"a master's answer on ephemeral values is malformed: "} + problem.what());
}

// The clients of a node that stops have the masters' grace in which to come back.
void Presence::end(std::list<Holder>::iterator holder) {
  if (node_.draining) return;
  for (const auto& [domain, number] : holder->owners) {
    auto& master = masters_.at(domain);
    bytes_ -= master.owners.extract(number).mapped().bytes;
    master.ended.push_back(number);
    master.steady = false;
  }
  ends_timer_.soon();
  holders_.erase(holder);
}

void Presence::report_ends() {
  for (auto& [domain, master] : masters_) {
    if (!master.ended.empty()) report(domain, {.ended = std::exchange(master.ended, {})});
  }
}

// A master that is told of nobody hears no more. If it misses that, its grace runs out.
void Presence::report_round() {
  for (auto& [domain, master] : masters_) {
    may_poll(domain, master) ? poll(domain, master) : report_alive(domain, master);
  }
  std::erase_if(masters_, [](const auto& entry) { return entry.second.owners.empty(); });
  if (!masters_.empty()) round_timer_.after(round_of(node_.config.grace));
}

// The very first report goes ahead of all values, so none can have been lost if it is answered.
void Presence::report_alive(const std::string& domain, Master& master) {
  PresenceReport alive{.through = last_owner_};
  for (const auto& [number, owner] : master.owners) alive.alive.push_back(number);
  const bool first = !std::exchange(master.asked, true);
  master.poll.reset();
  master.steady = false;
  report(domain, alive, [this, domain, first, alive](Master& still, const Reply& reply) {
    forget_replaced(still, reply);
    const auto stays = [&](std::uint64_t owner) { return still.owners.contains(owner); };
    still.steady =
        !reply.error && alive.through == last_owner_ && std::ranges::all_of(alive.alive, stays);
    if (reply.error || still.restored || reply.seq == still.generation) return;
    still.generation = reply.seq.value_or(0);
    if (first) return;
    still.restored.emplace();
    restore_some(domain, still);
  });
}

// A link's beats are too far apart for a grace that is shorter than its timeout.
bool Presence::may_poll(const std::string& domain, const Master& master) const {
  return master.steady && !master.restored && master.generation != 0 && !master.owners.empty() &&
         node_.config.grace >= node_.config.link_timeout && node_.calls->is_remote({domain});
}

// However it ends, the next round finds out how things stand.
void Presence::poll(const std::string& domain, Master& master) {
  if (master.poll) return;
  auto command = command_of(domain, {});
  command.request.seq = master.generation;
  command.request.wait = work::kLinkPoll.count();
  node_.calls->call(std::move(command),
                    {master.poll.emplace().watch(), [&master](Reply&& /*reply*/) {
                       master.steady = false;
                       master.poll.reset();
                     }});
}

Command Presence::command_of(const std::string& domain, const PresenceReport& report) const {
  Request request{.op = Op::keep_values, .domain = domain};
  request.notice = binary::encode(report);
  return {std::move(request), {node_.self(), node_.incarnation}};
}

void Presence::restore_some(const std::string& domain, Master& master) {
  auto& [last_owner, last_topic] = master.restored.value();
  PresenceReport page;
  std::size_t bytes = 0;
  for (auto at = master.owners.lower_bound(last_owner);
       at != master.owners.end() && bytes < kRestoredAtOnce; ++at) {
    const auto& [number, owner] = *at;
    if (std::exchange(last_owner, number) != number) last_topic.clear();
    const auto writable = node_.names(owner.holder->caller, Right::write, domain);
    for (auto value = owner.values.upper_bound(last_topic);
         value != owner.values.end() && bytes < kRestoredAtOnce; ++value) {
      last_topic = value->first;
      if (writable.admits(last_topic))
        bytes += page.values.emplace_back(stored_form(value->second)).size();
    }
  }
  if (page.values.empty()) return master.restored.reset();
  report(domain, page, [this, domain](Master& still, const Reply& reply) {
    if (!still.restored) return;
    if (!reply.error && reply.seq == still.generation) return restore_some(domain, still);
    still.restored.reset();
    still.generation = 0;
  });
}

// An answer may come from inside the master's own work, so it is acted on in a turn of its own.
void Presence::report(const std::string& domain, const PresenceReport& report,
                      std::function<void(Master&, const Reply&)> done) {
  node_.calls->call(command_of(domain, report),
                    {lifetime_.watch(), [this, domain, done = std::move(done)](Reply&& reply) {
                       if (!done) return;
                       answers_.emplace_back([this, domain, done, reply = std::move(reply)] {
                         if (auto* master = find_or_null(masters_, domain)) done(*master, reply);
                       });
                       answers_timer_.soon();
                     }});
}

}  // namespace blaster
