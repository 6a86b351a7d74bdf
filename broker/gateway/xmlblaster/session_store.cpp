#include "broker/gateway/xmlblaster/session_store.hpp"

#include <fmt/core.h>

#include "broker/link/node_context.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::chrono::seconds kRecordRetryPause{2};

}  // namespace

SessionStore::SessionStore(Loop& loop, Broker& broker)
    : loop_{loop},
      domain_{node_domain(broker.config().node_id) + "/socket"},
      core_{loop, broker, ""} {}

void SessionStore::load(std::function<void(std::vector<StoredRecord>)> done) {
  on_loaded_ = std::move(done);
  load_page("");
}

void SessionStore::load_page(const std::string& page) {
  Request request{.op = Op::get, .domain = domain_, .page = page};
  core_.ask(request, [this](Reply& reply) { take_page(reply); });
}

void SessionStore::take_page(Reply& reply) {
  if (reply.error) {
    const auto* problem =
        "cannot read the persistent SOCKET sessions, so SOCKET clients must wait: ";
    loop_.log(Severity::error, problem + reply.error->message);
    loaded_.clear();
    return retry_timer_.after(kRecordRetryPause);
  }
  for (auto& event : std::move(reply.messages).value_or(std::vector<Event>{})) {
    if (!event.xmlblaster) continue;
    try {
      loaded_.push_back(binary::decode<StoredRecord>(event.xmlblaster->qos));
      loaded_.back().payload = std::move(event.data);
    } catch (const binary::Malformed& damage) {
      report_damage(event.topic, damage);
      Request erasure{.op = Op::erase, .domain = domain_, .topic = event.topic};
      core_.tell(erasure);
    }
  }
  if (reply.next) return load_page(*reply.next);
  std::ranges::sort(loaded_, {}, &StoredRecord::name);
  std::exchange(on_loaded_, nullptr)(std::exchange(loaded_, {}));
}

void SessionStore::report_damage(std::string_view what, const binary::Malformed& damage) {
  loop_.log(
      Severity::error,
      fmt::format("a stored record of a SOCKET session ({}) is damaged, and is dropped: {}; its "
                  "client may have missed updates, and should subscribe again",
                  what, damage.what()));
}

void SessionStore::sync(Done done) {
  waiters_.push_back({started_, std::move(done)});
  core_.later([this] { release_waiters(); });
}

void SessionStore::start(const ChangePtr& change) {
  unsaved_[change->record.name] = change;
  const auto number = ++started_;
  unanswered_.insert(number);
  core_.later([this, number, change] {
    auto request = request_for(*change);
    core_.ask(request,
              [this, number, change](Reply& reply) { settle(number, change, reply.error); });
  });
}

Request SessionStore::request_for(const Change& change) const {
  const auto& name = change.record.name;
  Request request{.op = change.removal ? Op::erase : Op::publish, .domain = domain_};
  request.topic =
      fmt::format("__socket/{}/{}/{}", name.session, static_cast<int>(name.kind), name.number);
  if (change.removal) return request;
  request.data = change.record.payload;
  request.xmlblaster = {.history = 1, .qos = binary::encode(change.record)};
  return request;
}

void SessionStore::settle(std::uint64_t number, const ChangePtr& change, const Fault& fault) {
  unanswered_.erase(number);
  const auto newest = unsaved_.find(change->record.name);
  if (fault) {
    if (failed_.empty() && fault->code != Code::unavailable) {  // That is, the node is stopping.
      loop_.log(Severity::warning, "cannot store a persistent SOCKET session: " + fault->message);
    }
    failed_.insert(change->record.name);
    retry_timer_.by(loop_.now() + kRecordRetryPause);
    for (auto& waiter : waiters_) {
      if (waiter.through >= number) waiter.fault = fault;
    }
  } else if (newest != unsaved_.end() && newest->second == change) {
    unsaved_.erase(newest);
  }
  release_waiters();
}

void SessionStore::release_waiters() {
  while (!waiters_.empty() &&
         (unanswered_.empty() || *unanswered_.begin() > waiters_.front().through)) {
    const auto waiter = std::move(waiters_.front());
    waiters_.pop_front();
    waiter.done(waiter.fault);
  }
}

void SessionStore::retry() {
  if (on_loaded_) return load_page("");
  for (const auto& name : std::exchange(failed_, {})) {
    if (const auto newest = unsaved_.find(name); newest != unsaved_.end()) start(newest->second);
  }
}

}  // namespace blaster::xmlblaster
