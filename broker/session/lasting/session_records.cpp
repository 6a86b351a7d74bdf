#include "broker/session/lasting/session_records.hpp"

#include <fmt/core.h>

#include "broker/base/keys.hpp"
#include "broker/log/stored_slice.hpp"
#include "broker/session/lasting/sessions.hpp"
#include "broker/session/lasting/will.hpp"

namespace blaster {
namespace {

constexpr std::string_view kSharedMessages = "sm";
constexpr std::string_view kSessions = "ss";
constexpr std::string_view kWills = "sw";
// In the order in which they are revived.
constexpr char kHeadRecord = 'a';
constexpr char kClaimRecord = 'c';
constexpr char kFeedRecord = 'f';
constexpr char kPendingRecord = 'p';
constexpr char kWritesRecord = 'w';
constexpr std::size_t kSessionPrefixBytes = kSessions.size() + 8;
constexpr std::size_t kSessionKeyBytes = kSessionPrefixBytes + 1 + 8;
constexpr std::size_t kSharedPayload = 1 * kKiB;
constexpr std::size_t kPendingSteps = 10;

struct PendingRecord {
  std::string message;  // Empty if it is shared.
  std::uint64_t shared = 0;
  std::optional<std::string> label;
  bool initial = false;
  bool after_gap = false;
  std::uint64_t mark = 0;

  static void fields(auto& self, auto&& visit) {
    visit(1, "message", self.message);
    visit(2, "shared", self.shared);
    visit(3, "label", self.label);
    visit(4, "initial", self.initial);
    visit(5, "afterGap", self.after_gap);
    visit(6, "mark", self.mark);
  }
};

bool must_be_stored(const Pending& pending) {
  const auto& envelope = *pending.message.envelope;
  return !pending.borrowed &&
         (pending.lease || pending.mark != 0 || envelope.persistent || envelope.op == Op::erase);
}

// Sessions may each have read their own copy of a log's entry.
std::string identity_of(const Slice& one) {
  if (one.seq == 0) return fmt::format("{} {}", one.block->serial(), one.from);
  const auto message = one.front();
  const auto& envelope = *one.envelope;
  return fmt::format("{} {} {} {:?} {:?} {}", one.seq, one.time, message.payload.size(),
                     envelope.domain, join_names(envelope.route), message.topic);
}

}  // namespace

std::uint64_t SharedMessages::hold(const Slice& message) {
  const auto identity = identity_of(message);
  auto& number = by_identity_[identity];
  if (number == 0) {
    number = ++last_number_;
    by_number_[number].identity = identity;
    journal_.put(numbered(kSharedMessages, number), stored_form(message));
  }
  ++by_number_[number].uses;
  return number;
}

void SharedMessages::release(std::uint64_t number) {
  const auto held = by_number_.find(number);
  if (--held->second.uses > 0) return;
  journal_.erase(numbered(kSharedMessages, number));
  by_identity_.erase(held->second.identity);
  by_number_.erase(held);
}

void SharedMessages::load(const std::function<void(std::string_view key)>& lost) {
  const auto take = [&](std::string_view key, std::string_view value) {
    try {
      auto message = from_stored(value);
      auto identity = identity_of(message);
      by_identity_[identity] = number_of(key);
      by_number_[number_of(key)] = {std::move(identity), std::move(message)};
    } catch (const binary::Malformed&) {
      lost(key);
    }
    last_number_ = number_of(key);
    return true;
  };
  journal_.scan_intact(starting_with(std::string{kSharedMessages}), take, lost);
}

const Slice* SharedMessages::hold_loaded(std::uint64_t number) {
  auto* held = find_or_null(by_number_, number);
  if (held == nullptr) return nullptr;
  ++held->uses;
  return &held->message;
}

void SharedMessages::drop_unused() {
  for (auto at = by_number_.begin(); at != by_number_.end();) {
    auto& [number, held] = *at++;
    held.message = {};
    ++held.uses;
    release(number);
  }
}

std::string SessionRecords::key(char kind, std::uint64_t number) const {
  return numbered(numbered(kSessions, session_.number_) + kind, number);
}

Fault SessionRecords::checkpoint() {
  auto& journal = session_.table_.journal_;
  auto& entries = session_.queue_.entries_;
  auto fault = journal.check_free_space();
  if (fault && !exists_) return fault;
  if (fault && !needs_space()) fault.reset();

  exists_ = true;
  if (std::exchange(head_unsaved, false)) {
    journal.put(key(kHeadRecord), binary::encode(session_.head_));
  }
  put_writes();
  for (const auto number : std::exchange(marked_, {})) put(*entries.find(number));
  // The cursors stay where they were, so the logs still have what is not stored.
  if (fault) return fault;
  entries.visit_after(checkpointed_, [this](Pending& pending) {
    put(pending);
    return true;
  });
  checkpointed_ = session_.queue_.last_number_;
  put_claims();
  put_feeds();
  return std::nullopt;
}

bool SessionRecords::needs_space() const {
  bool needed = false;
  session_.queue_.entries_.visit_after(checkpointed_, [&](const Pending& pending) {
    needed = must_be_stored(pending);
    return !needed;
  });
  if (const auto& claims = session_.feeds_.claims_) {
    needed |= std::ranges::any_of(*claims, [](const auto& entry) { return entry.second.unsaved; });
  }
  return needed || std::ranges::any_of(unsaved_feeds, [this](std::uint64_t number) {
           const auto* feed = session_.feeds_.numbered_feed(number);
           return feed != nullptr && !feed->stored;
         });
}

void SessionRecords::put(Pending& pending) {
  if (!must_be_stored(pending)) return;
  auto& table = session_.table_;
  if (!pending.stored && pending.message.front().payload.size() >= kSharedPayload) {
    pending.shared = table.shared_.hold(pending.message);
  }
  PendingRecord record{.shared = pending.shared,
                       .initial = pending.initial,
                       .after_gap = pending.after_gap,
                       .mark = pending.mark};
  if (pending.shared == 0) record.message = stored_form(pending.message);
  if (pending.label) record.label = *pending.label;
  table.journal_.put(key(kPendingRecord, pending.number), binary::encode(record));
  table.node_.loop.spend(kPendingSteps);
  pending.stored = true;
  if (!pending.lease) return;
  table.journal_.after_commit([lease = std::move(pending.lease)] { lease->set_handled(); });
}

void SessionRecords::put_claims() {
  if (!session_.feeds_.claims_) return;
  auto& journal = session_.table_.journal_;
  for (auto& [number, claims] : *session_.feeds_.claims_) {
    if (!std::exchange(claims.unsaved, false)) continue;
    auto record = claims.record();
    record.empty() ? journal.erase(key(kClaimRecord, number))
                   : journal.put(key(kClaimRecord, number), std::move(record));
  }
}

void SessionRecords::put_feeds() {
  for (const auto number : std::exchange(unsaved_feeds, {})) {
    auto* feed = session_.feeds_.numbered_feed(number);
    if (feed == nullptr) continue;
    session_.table_.journal_.put(key(kFeedRecord, number), binary::encode(*feed));
    feed->unsaved = false;
    feed->stored = true;
  }
}

void SessionRecords::put_writes() {
  auto* writes = session_.writes_.get();
  if (writes == nullptr || !std::exchange(writes->unsaved, false)) return;
  std::string record;
  binary::detail::put_value(record, writes->producer);
  binary::put_varint(record, writes->last);
  for (const auto& [tag, number] : writes->by_tag) {
    binary::put_varint(record, tag);
    binary::put_varint(record, writes->last - number);
  }
  session_.table_.journal_.put(key(kWritesRecord), std::move(record));
}

void SessionRecords::note_mark(const Pending& pending) {
  if (!pending.borrowed && pending.number <= checkpointed_) marked_.insert(pending.number);
}

void SessionRecords::remove(const Pending& pending) {
  marked_.erase(pending.number);
  if (!pending.stored) return;
  session_.table_.journal_.erase(key(kPendingRecord, pending.number));
  if (pending.shared != 0) session_.table_.shared_.release(pending.shared);
}

void SessionRecords::remove(const Feed& feed) {
  if (feed.stored) session_.table_.journal_.erase(key(kFeedRecord, feed.number));
}

void SessionRecords::remove_all() {
  auto& table = session_.table_;
  if (exists_) table.journal_.clear(starting_with(numbered(kSessions, session_.number_)));
  session_.queue_.visit_all([&](const Pending& pending) {
    if (pending.shared != 0) table.shared_.release(pending.shared);
    return true;
  });
}

std::string SessionRecords::will_key(std::string_view dedupe) {
  return std::string{kWills}.append(dedupe);
}

void SessionRecords::keep_will(std::string_view dedupe) const {
  const auto& head = session_.head_;
  SessionHead rest{.protocol = "will", .name = std::string{dedupe}, .user = head.user};
  rest.will = head.will;
  rest.claims = head.claims;
  session_.table_.journal_.put(will_key(dedupe), binary::encode(rest));
}

void SessionRecords::revive_wills(Sessions& table,
                                  const std::function<void(std::string_view)>& lost) {
  Names orphans;
  const auto take = [&](std::string_view key, std::string_view value) {
    try {
      if (revive_session(table, table.last_number_ + 1, value) == nullptr)
        orphans.emplace_back(key);
    } catch (const binary::Malformed&) {
      lost(key);
    }
    return true;
  };
  table.journal_.scan_intact(starting_with(std::string{kWills}), take, lost);
  for (auto& key : orphans) table.journal_.erase(std::move(key));
}

void SessionRecords::revive(Sessions& table) {
  std::vector<std::string> dropped;
  const auto lost = [&](std::string_view key) {
    table.node_.loop.log(Severity::error,
                         "a stored record of a session is damaged, and is dropped; its client may "
                         "have missed messages, and should subscribe again");
    dropped.emplace_back(key);
  };
  table.shared_.load(lost);

  Session* session = nullptr;
  const auto take = [&](std::string_view key, std::string_view value) {
    try {
      if (key.size() != kSessionKeyBytes) throw binary::Malformed{"not a session's key"};
      const auto number = number_of(key.substr(0, kSessionPrefixBytes));
      table.last_number_ = number;
      if (key[kSessionPrefixBytes] == kHeadRecord) session = revive_session(table, number, value);
      if (session != nullptr && session->number_ == number) {
        session->records_->revive_part(key, value);
      } else {
        dropped.emplace_back(key);
      }
    } catch (const binary::Malformed&) {
      lost(key);
    }
    return true;
  };
  table.journal_.scan_intact(starting_with(std::string{kSessions}), take, lost);
  revive_wills(table, lost);
  for (auto& key : dropped) table.journal_.erase(std::move(key));
  table.shared_.drop_unused();
}

// Null if its user has been removed.
Session* SessionRecords::revive_session(Sessions& table, std::uint64_t number,
                                        std::string_view value) {
  auto head = binary::decode<SessionHead>(value);
  binary::decode<Will>(head.will);  // So that damage is found now.
  Login login{.user = head.user};
  if (!head.claims.empty()) {
    login.claims = std::make_shared<const Claims>(binary::decode<Claims>(head.claims));
  }
  if (!table.node_.policy.knows(login) || table.find(head.protocol, head.name) != nullptr) {
    return nullptr;
  }
  auto& session = table.add(number, std::move(head), login.claims);
  session.connect(std::move(login));
  session.records_ = std::make_unique<SessionRecords>(session);
  session.records_->exists_ = true;
  session.records_->head_unsaved = false;
  return &session;
}

void SessionRecords::revive_part(std::string_view key, std::string_view value) {
  const auto kind = key[kSessionPrefixBytes];
  if (kind == kPendingRecord) return revive_pending(number_of(key), value);
  if (kind == kClaimRecord) return session_.feeds_.claims_for(number_of(key)).revive(value);
  if (kind == kFeedRecord) {
    auto feed = binary::decode<Feed>(value);
    feed.number = number_of(key);
    feed.stored = true;
    session_.feeds_.add(std::move(feed));
  } else if (kind == kWritesRecord) {
    binary::Input input{value};
    NumberedWrites writes{std::string{input.bytes()}, input.varint()};
    while (!input.empty()) {
      const auto tag = input.varint();
      writes.by_tag[tag] = writes.last - input.varint();
    }
    session_.writes_ = std::make_unique<NumberedWrites>(std::move(writes));
  }
}

void SessionRecords::revive_pending(std::uint64_t number, std::string_view value) {
  auto record = binary::decode<PendingRecord>(value);
  Pending pending{.initial = record.initial,
                  .after_gap = record.after_gap,
                  .number = number,
                  .mark = record.mark,
                  .shared = record.shared,
                  .state = record.mark != 0 ? Pending::State::recalled : Pending::State::waiting,
                  .stored = true};
  if (record.label) pending.label = std::make_shared<const std::string>(std::move(*record.label));
  if (record.shared == 0) {
    pending.message = from_stored(record.message);
  } else if (const auto* message = session_.table_.shared_.hold_loaded(record.shared)) {
    pending.message = *message;
  } else {
    throw binary::Malformed{"its message is missing"};
  }
  session_.queue_.insert(std::move(pending));
  checkpointed_ = number;
}

}  // namespace blaster
