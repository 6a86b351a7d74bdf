#include "broker/session/lasting/group_claims.hpp"

#include <set>

#include "broker/domain/topics/group_member.hpp"
#include "broker/log/stored_slice.hpp"
#include "broker/session/lasting/sessions.hpp"
#include "broker/session/work/proxy_context.hpp"

namespace blaster {
namespace {

struct ClaimRecord {
  std::string request;
  std::string log;
  std::uint64_t number = 0;
  std::string label;
  std::vector<std::string> messages;

  static void fields(auto& self, auto&& visit) {
    visit(1, "request", self.request);
    visit(2, "log", self.log);
    visit(3, "number", self.number);
    visit(4, "label", self.label);
    visit(5, "messages", self.messages);
  }
};

// A master that knows nothing of the group or its log has given the messages to nobody else.
std::set<Seq> granted_of(const std::vector<Pending>& claimed, const Reply& reply) {
  std::set<Seq> granted;
  for (const auto& pending : claimed) granted.insert(pending.message.seq);
  const auto outcome = work::body_of<ClaimOutcome>(reply).value_or(ClaimOutcome{});
  for (const auto& [first, last] : outcome.denied) {
    if (first <= last) granted.erase(granted.lower_bound(first), granted.upper_bound(last));
  }
  return granted;
}

}  // namespace

GroupClaims::GroupClaims(Session& session, std::uint64_t feed,
                         std::function<void(std::string)> finished)
    : session_{session},
      feed_{feed},
      finished_{std::move(finished)},
      timer_{session.table_.node_.loop, [this] { advance(); }} {
  timer_.soon();
}

void GroupClaims::offer(const Feed& feed, std::string_view log, Pending&& pending) {
  if (request_.empty()) request_ = feed.request;
  offers_.push_back({std::string{log}, std::move(pending)});
  if (!timer_.armed()) timer_.soon();
}

void GroupClaims::advance() {
  if (waiting_) return;
  if (claimed_.empty() && !offers_.empty()) open_claim();
  if (!synced_) return save();
  if (!claimed_.empty()) return ask_master();
  std::exchange(finished_, nullptr)(request_);
}

void GroupClaims::open_claim() {
  log_ = offers_.front().log;
  number_ = session_.table_.node_.loop.random() | 1;
  const auto label = offers_.front().pending.label;
  for (; !offers_.empty(); offers_.pop_front()) {
    auto& [log, pending] = offers_.front();
    if (log != log_ || pending.label != label) break;
    claimed_.push_back(std::move(pending));
  }
  note_change();
}

// A session that ends with its connection may be stored for its will, and need not wait for that.
void GroupClaims::note_change() {
  if (!session_.stored() || session_.linger() == Millis{0}) return;
  unsaved = true;
  synced_ = false;
}

void GroupClaims::save() {
  waiting_ = true;
  session_.save(lifetime_.guard([this](const Fault& fault) {
    waiting_ = false;
    synced_ = !fault;
    fault ? timer_.after(kFullDiskPause) : timer_.soon();
  }));
}

void GroupClaims::ask_master() {
  auto& node = session_.table_.node_;
  const auto joined = binary::decode<Request>(request_);
  GroupAck claim{{joined.group, SelectorText::of(joined)}, {}, joined.session, number_};
  for (const auto& pending : claimed_) {
    append_range(claim.ranges, {pending.message.seq, pending.message.seq});
  }
  claim.newest = {{}, claimed_.back().message.seq, claimed_.back().message.time};
  Request ack{.op = Op::ack, .domain = joined.domain.value_or(""), .topic = joined.topic};
  ack.group = joined.group;
  ack.log = log_;
  ack.notice = binary::encode(claim);
  waiting_ = true;
  node.calls->call({std::move(ack), {session_.user(), node.incarnation}},
                   {lifetime_.watch(), [this](Reply&& reply) { take_answer(reply); }});
}

// A message may have been offered twice, and is then twice in the claim.
void GroupClaims::take_answer(const Reply& reply) {
  waiting_ = false;
  if (reply.error && work::is_transient(*reply.error)) return timer_.after(work::kResendPause);
  const auto granted = granted_of(claimed_, reply);
  std::set<Seq> taken;
  for (auto& pending : std::exchange(claimed_, {})) {
    const auto lease = std::move(pending.lease);
    if (!granted.contains(pending.message.seq)) {
      if (lease) rejoin();
      continue;
    }
    if (lease) lease->set_handled();
    if (taken.insert(pending.message.seq).second) session_.enqueue(std::move(pending));
  }
  note_change();
  timer_.soon();
  if (session_.client_ != nullptr) session_.client_->queued();
}

// A restarted master also denies what it cannot tell the fate of until it has read its log again,
// so a denied message must not be acknowledged. Any later `ack` of this membership would cover it.
void GroupClaims::rejoin() {
  withdraw_offers();
  if (auto* feed = session_.feeds_.numbered_feed(feed_)) session_.feeds_.interrupt(*feed, {});
}

std::string GroupClaims::record() const {
  if (claimed_.empty()) return {};
  ClaimRecord record{request_, log_, number_, *claimed_.front().label};
  for (const auto& pending : claimed_) record.messages.push_back(stored_form(pending.message));
  return binary::encode(record);
}

void GroupClaims::revive(std::string_view record) {
  auto stored = binary::decode<ClaimRecord>(record);
  binary::decode<Request>(stored.request);
  const auto label = std::make_shared<const std::string>(std::move(stored.label));
  std::vector<Pending> claimed;
  claimed.reserve(stored.messages.size());
  for (const auto& message : stored.messages) claimed.push_back({from_stored(message), label});
  claimed_ = std::move(claimed);
  request_ = std::move(stored.request);
  log_ = std::move(stored.log);
  number_ = stored.number;
}

}  // namespace blaster
