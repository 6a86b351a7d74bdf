#include "broker/session/lasting/session.hpp"

#include <fmt/core.h>

#include "broker/session/lasting/sessions.hpp"
#include "broker/session/lasting/will.hpp"

namespace blaster {
namespace {

constexpr Millis kCheckpointDelay{100};
constexpr Millis kLazyCheckpointDelay{5000};  // For what only saves reading after a restart.
constexpr Millis kLongestWait = std::chrono::years{100};

}  // namespace

Session::Session(Sessions& table, std::uint64_t number, SessionHead head, ClaimsPtr claims)
    : CoreCaller{table.node_.loop},
      table_{table},
      number_{number},
      head_{std::move(head)},
      claims_{std::move(claims)},
      left_{table.node_.loop.now()},
      queue_{table.queued_bytes_} {
  queue_.reshape(head_.shape);
  if (claims_) head_.claims = binary::encode(*claims_);
  if (head_.left_millis != 0) {
    left_ -= std::clamp(Millis{table.node_.loop.wall_millis() - head_.left_millis}, Millis{0},
                        kLongestWait);
  }
}

void Session::connect(Login login) {
  set_connection(table_.connect_(*this, std::move(login)));
  count_connection(-1);
}

Session::~Session() {
  if (!connected_) count_connection(1);
  client_ = nullptr;
  set_connection(nullptr);
}

// Its connection to the core counts as a client's only while there is a client.
void Session::count_connection(int change) {
  if (has_connection() && !user().empty()) table_.node_.counters.connections += change;
}

void Session::attach(SessionClient& client, bool connected) {
  client_ = &client;
  ++generation_;
  if (paused()) client.pause(true);
  set_connected(connected);
  if (feeds_.waiting()) later([this] { feeds_.take_arrivals(); });
  resume();
}

void Session::detach() {
  client_ = nullptr;
  set_connected(false);
  resume();
}

void Session::set_connected(bool connected) {
  if (ended_ || connected == connected_) return;
  auto& node = table_.node_;
  connected_ = connected;
  count_connection(connected ? 1 : -1);
  queue_.recall();
  // The client has not left: it is waited for from the next start.
  if (node.draining) return;
  if (!connected) drop_borrowed();
  feeds_.connection_changed();
  left_ = node.loop.now();
  head_.left_millis = connected ? 0 : node.loop.wall_millis();
  head_changed();
  connected ? absence_.reset() : check_absence();
}

// Their groups give them to other members.
void Session::drop_borrowed() {
  queue_.entries_.visit_after(0, [this](const Pending& pending) {
    if (pending.borrowed) remove(pending);
    return true;
  });
}

void Session::check_absence() {
  if (connected_ || ended_ || table_.node_.draining) return;
  const auto away = std::chrono::floor<Millis>(table_.node_.loop.now() - left_);
  if (away >= linger()) {
    return end({Code::timeout,
                linger() > Millis{0} ? "its client did not come back" : "its connection ended"});
  }
  if (away >= Millis{head_.will_delay}) publish_will();
  const auto next = head_.will.empty() ? linger() : std::min(linger(), Millis{head_.will_delay});
  if (next != kForever) watch_absence(std::min(next - away, kLongestWait));
}

void Session::watch_absence(Duration delay) {
  if (!absence_) absence_ = std::make_unique<Timer>(table_.node_.loop, [this] { check_absence(); });
  absence_->after(delay);
}

void Session::publish_will() {
  if (head_.will.empty()) return;
  const auto encoded = head_.will;
  const auto will = binary::decode<Will>(encoded);
  const bool kept = records_ && !will.dedupe.empty();
  if (kept) records_->keep_will(will.dedupe);
  clear_will();
  checkpoint_with_next_commit();
  ++open_wills_;
  ask(will.to_write(), [this, kept, key = SessionRecords::will_key(will.dedupe)](Reply& reply) {
    if (reply.error) {
      table_.node_.loop.log(
          Severity::info,
          fmt::format("the will of the session {:?} is refused: {}", name(), reply.error->message));
    }
    if (kept && !(reply.error && table_.node_.draining)) table_.journal_.erase(key);
    if (--open_wills_ == 0 && ended_) table_.will_answered(*this);
  });
}

void Session::end(const Error& reason) {
  if (std::exchange(ended_, true)) return;
  if (absence_) absence_->cancel();
  publish_will();
  drop_client(reason);
  if (records_) {
    if (records_->due) table_.due_.erase({*records_->due, this});
    std::exchange(records_, nullptr)->remove_all();
  }
  feeds_.abandon_claims();
  table_.retire(*this);
}

void Session::end_later(const Error& reason) {
  later([this, reason] { end(reason); });
}

void Session::drop_client(const Error& reason) {
  if (client_ != nullptr) std::exchange(client_, nullptr)->dismiss(reason);
}

void Session::renew(const Login& login) {
  claims_ = login.claims;
  auto encoded = claims_ ? binary::encode(*claims_) : std::string{};
  if (std::exchange(head_.claims, encoded) != encoded) head_changed();
  if (has_connection()) connection().renew(login);
  const auto& policy = table_.node_.policy;
  if (!policy.requires_login()) return;
  for (std::uint64_t after = 0; const auto* pending = queue_.first_after(after);) {
    after = pending->number;
    const auto message = pending->message.front();
    if (pending->label &&
        !policy.may(login, Right::read, message.envelope->domain, message.topic)) {
      give_back(after);
    }
  }
}

void Session::set_linger(Millis linger) {
  if (std::exchange(head_.linger, linger.count()) != linger.count()) head_changed();
  if (!connected_) watch_absence({});
}

void Session::set_shape(const PendingQueue::Shape& shape) {
  if (std::exchange(head_.shape, shape) == shape) return;
  queue_.reshape(shape);
  head_changed();
  resume();
}

void Session::set_will(const Write& publish, Millis delay) {
  const auto dedupe = publish.persistent == true ? writes().key(next_write()) : "";
  head_.will = Will::encode(publish, dedupe);
  head_.will_delay = delay.count();
  head_changed();
}

void Session::clear_will() {
  if (!std::exchange(head_.will, {}).empty()) head_changed();
}

void Session::set_data(std::string data) {
  if (data == head_.data) return;
  head_.data = std::move(data);
  head_changed();
}

void Session::store() {
  if (records_ || ended_) return;
  records_ = std::make_unique<SessionRecords>(*this);
  for (auto& [number, feed] : feeds_.by_number_) feeds_.note_unsaved(feed, true);
  changed();
}

void Session::head_changed() {
  if (records_) records_->head_unsaved = true;
  changed();
}

void Session::changed(bool urgent) {
  if (records_) table_.checkpoint_within(*this, urgent ? kCheckpointDelay : kLazyCheckpointDelay);
}

Fault Session::checkpoint() {
  if (!records_) return std::nullopt;
  if (const auto due = std::exchange(records_->due, std::nullopt)) table_.due_.erase({*due, this});
  auto fault = records_->checkpoint();
  if (fault) table_.checkpoint_within(*this, kFullDiskPause);
  return fault;
}

void Session::checkpoint_with_next_commit() {
  if (!records_) return;
  table_.journal_.before_commit(guard([this] {
    if (records_ && records_->due) checkpoint();
  }));
}

void Session::save(Done done) {
  savers_.push_back(std::move(done));
  if (savers_.size() == 1) later([this] { answer_savers(); });
}

void Session::answer_savers() {
  auto fault = ended_ ? Error{Code::unavailable, "the session has ended"} : checkpoint();
  auto answer = [savers = std::exchange(savers_, {}), fault = std::move(fault)] {
    for (const auto& done : savers) done(fault);
  };
  if (!records_) return answer();
  table_.journal_.after_commit(guard([this, answer = std::move(answer)] { later(answer); }));
}

void Session::push(Pending pending) {
  enqueue(std::move(pending));
  if (client_ != nullptr) client_->queued();
}

void Session::enqueue(Pending&& pending) {
  queue_.insert(std::move(pending));
  changed();
}

void Session::acknowledge(std::uint64_t number) {
  const auto* pending = queue_.find(number);
  if (pending == nullptr) return;
  if (pending->lease) pending->lease->set_handled();
  remove(*pending);
}

void Session::give_back(std::uint64_t number) {
  if (const auto* pending = queue_.find(number)) remove(*pending);
}

void Session::remove(const Pending& pending) {
  if (records_) records_->remove(pending);
  queue_.remove(pending);
  if (queue_.has_become_sparse()) later([this] { queue_.compact(); });
  resume();
}

void Session::mark(std::uint64_t number, std::uint64_t mark) {
  auto* pending = queue_.entries_.find(number);
  if (pending == nullptr) return;
  pending->mark = mark;
  if (records_) records_->note_mark(*pending);
  changed();
}

NumberedWrites& Session::writes() {
  if (!writes_) {
    writes_ = std::make_unique<NumberedWrites>(
        NumberedWrites{fmt::format("{:016x}", table_.node_.loop.random())});
  }
  return *writes_;
}

std::string Session::key_for_write(std::uint64_t tag) {
  auto& number = writes().by_tag[tag];
  if (number == 0) number = next_write();
  return writes_->key(number);
}

std::uint64_t Session::next_write() {
  writes().unsaved = true;
  changed();
  return ++writes_->last;
}

bool Session::holds_write(std::uint64_t tag) const {
  return writes_ && writes_->by_tag.contains(tag);
}

std::size_t Session::held_writes() const { return writes_ ? writes_->by_tag.size() : 0; }

bool Session::release_write(std::uint64_t tag) {
  if (!writes_ || writes_->by_tag.erase(tag) == 0) return false;
  writes_->unsaved = true;
  changed();
  return true;
}

void Session::reply(const Reply& reply) {
  if (is_asked(reply.id)) return take_answer(reply);
  if (client_ != nullptr) client_->reply(reply);
}

void Session::reply_to_each(const Slice& writes, const Reply& first) {
  if (is_asked(writes.front().id)) return ClientSink::reply_to_each(writes, first);
  if (client_ != nullptr) client_->reply_to_each(writes, first);
}

void Session::pause(bool paused) {
  note_paused(paused);
  if (client_ != nullptr) client_->pause(paused);
}

bool Session::busy() const {
  return ended_ || queue_.full() || feeds_.waiting() ||
         (client_ != nullptr && client_->congested());
}

}  // namespace blaster
