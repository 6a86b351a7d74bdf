#include "broker/domain/foreign_log.hpp"

#include "broker/domain/topics/stored_log.hpp"
#include "broker/log/topic_log.hpp"

namespace blaster {
namespace {

// What follows the prefix in a key. This is the store's format.
constexpr char kForeignLogState = 's';
constexpr char kForeignLeap = 'l';        // Then its end. The record has its start.
constexpr char kForeignDomainName = 'n';  // Then the domain. The record is empty.
constexpr char kForeignDomainLog = 'd';   // Then the domain, NUL, and a StoredLog's section.

}  // namespace

// One domain's entries, kept as a master keeps those that become no values.
class ForeignLog::DomainLog final : public TopicLog {
 public:
  DomainLog(Loop& loop, Journal& journal, LogMemory& memory, const std::string& domain,
            std::string prefix)
      : TopicLog{loop, memory, domain}, context_{{domain}, std::move(prefix), loop,
                                                 journal,  limits_,           grace_} {
    while (stored_.survey_some([](const auto& /*stored*/) {})) {
    }
    const auto last = stored_.finish_survey();
    start_at(last, last == 0 ? Instant::min() : loop.now());
    trimming_.in_turn();
  }

  // Returns whether it may be shown before the next commit.
  bool record(const Slice& entry) {
    follow_settings();
    if (!entry.envelope->persistent) return stored_.reserve(entry.seq);
    stored_.store(entry);
    return false;
  }

  void add(const Slice& entry) {
    append_unstaged(entry);
    if (stored_.overgrown()) return trimming_.in_turn();
    if (!trimming_.armed()) watch_age();
  }

  // Its `gap` is the last that the log has had, wherever the query starts.
  LogPage read_entries(const Selector& selector, LogQuery query) {
    auto page = stored_.read(selector, query.after, std::min(query.through, floor()));
    if (page.through == floor()) {
      query.after = std::max(query.after, floor());
      const auto recent = read_recent(selector, query);
      page.entries.insert(page.entries.end(), recent.entries.begin(), recent.entries.end());
      page.through = recent.through;
    }
    const auto gone = std::max({stored_.trimmed(), stored_.damaged(), dropped_unstored()});
    page.gap = {std::max(stored_.forgotten(), std::min(floor(), gone))};
    return page;
  }

  Seq position_at(Instant time) {
    if (const auto recent = locate(time)) return *recent;
    const auto age = std::chrono::ceil<Millis>(loop_.now() - time);
    return stored_.locate(loop_.wall_millis() - age.count(), floor());
  }

 private:
  // No reader is attached to it: they read a mirror, which asks the ForeignLog.
  bool vouches_for(Seq /*position*/, std::int64_t /*time*/) const override { return false; }
  void read(const Selector& selector, const LogQuery& query, const Answer& answer) override {
    answer(read_entries(selector, query));
  }

  void follow_settings() {
    limits_ = memory_.limits().of(domain());
    set_max_age(Millis{limits_.log_millis});
  }

  // The replay finds what the survey has left out, which has to go first.
  void trim() {
    follow_settings();
    while (loop_.has_time()) {
      if (replaying_) {
        replaying_ = stored_.replay_some([](const auto& /*stored*/) {});
      } else if (!stored_.trim(head(), topics_)) {
        return watch_age();
      }
    }
    trimming_.in_turn();
  }

  void watch_age() {
    if (max_age() > Millis{0} && stored_.count() > 0) trimming_.after(age_check_interval());
  }

  Limits limits_ = memory_.limits().of(domain());  // A copy, since a reload replaces those.
  const Millis grace_{};
  DomainContext context_;
  StoredLog stored_{context_};
  bool replaying_ = stored_.exists();
  Timer trimming_{loop_, [this] { trim(); }};
};

ForeignLog::ForeignLog(Loop& loop, Journal& journal, LogMemory& memory, std::string prefix)
    : loop_{loop}, journal_{journal}, memory_{memory}, prefix_{std::move(prefix)} {
  for (const auto& domain : load()) last_ = std::max(last_, open(domain).head());
  if (state_.seed == 0) state_.seed = loop.random() | 1;
  head_ = last_ = std::max(last_, state_.unfilled);
  pass_to(head_);
}

ForeignLog::~ForeignLog() = default;

// Returns the domains. After damage it starts over under new names, which tells readers of a gap.
Names ForeignLog::load() {
  Names domains;
  bool whole = true;
  const auto damaged = [&whole](std::string_view /*key*/) { whole = false; };
  const auto take_state = [this](std::string_view /*key*/, std::string_view value) {
    state_ = binary::decode<State>(value);
    return true;
  };
  const auto take_domain = [&](std::string_view key, std::string_view /*value*/) {
    domains.emplace_back(key.substr(prefix_.size() + 1));
    return true;
  };
  const auto take_leap = [this](std::string_view key, std::string_view value) {
    leaps_.add({number_of(value), number_of(key)});
    return true;
  };
  journal_.scan_intact(starting_with(prefix_ + kForeignLogState), take_state, damaged);
  journal_.scan_intact(starting_with(prefix_ + kForeignLeap), take_leap, damaged);
  journal_.scan_intact(starting_with(prefix_ + kForeignDomainName), take_domain, damaged);
  if (whole) return domains;
  journal_.clear(starting_with(prefix_));
  state_ = {};
  leaps_ = {};
  return {};
}

ForeignLog::DomainLog& ForeignLog::open(const std::string& domain) {
  auto& log = domains_[domain];
  if (!log) {
    log = std::make_unique<DomainLog>(loop_, journal_, memory_, domain,
                                      prefix_ + kForeignDomainLog + domain + '\0');
  }
  return *log;
}

// A store that has been restored lacks what the master has sent since, so its logs are others.
std::string ForeignLog::name_of(std::string_view domain) const {
  return short_name(stable_hash(domain, state_.seed ^ journal_.disk().identity()));
}

Names ForeignLog::domains() const {
  Names names;
  for (const auto& [name, log] : domains_) names.push_back(name);
  return names;
}

bool ForeignLog::has_room_for(const std::string& domain) const {
  return domains_.size() < memory_.limits().domains || domains_.contains(domain);
}

void ForeignLog::append(Slice entry, std::function<void(const Slice&)> shown) {
  entry = entry.compacted();
  entry.seq = next_seq();
  const auto& domain = entry.envelope->domain;
  if (!domains_.contains(domain)) journal_.put(prefix_ + kForeignDomainName + domain, "");
  auto& log = open(domain);
  const bool accounted_for = log.record(entry);
  auto show = [this, &log, entry = std::move(entry), shown = std::move(shown)] {
    head_ = entry.seq;
    log.add(entry);
    shown(entry);
  };
  accounted_for ? when_shown(std::move(show)) : after_commit(std::move(show));
}

// No reader has had the position before it either, so read() can stop there.
Seq ForeignLog::add_break() {
  next_seq();
  const auto position = next_seq();
  pass_to(position);
  return position;
}

Seq ForeignLog::add_loss() {
  const auto position = state_.lost = next_seq();
  lost_by_ = loop_.now();
  pass_to(position);
  return position;
}

Seq ForeignLog::next_seq() {
  if (!std::exchange(leapt_, true)) leap();
  return ++last_;
}

// The store may be an old copy, so each run goes on far ahead.
void ForeignLog::leap() {
  const auto leap = Leaps::draw(last_, loop_.random());
  journal_.put(numbered(prefix_ + kForeignLeap, leap.to), numbered("", leap.from));
  if (const auto oldest = leaps_.add(leap)) {
    journal_.erase(numbered(prefix_ + kForeignLeap, oldest));
    state_.lost = std::max(state_.lost, oldest);
  }
  last_ = leap.to;
  pass_to(last_);
}

void ForeignLog::pass_to(Seq position) {
  state_.unfilled = position;
  journal_.put(prefix_ + kForeignLogState, binary::encode(state_));
  after_commit([this, position] { head_ = position; });
}

void ForeignLog::when_shown(std::function<void()> act) {
  pending_ == 0 ? act() : after_commit(std::move(act));
}

void ForeignLog::after_commit(std::function<void()> act) {
  ++pending_;
  journal_.after_commit(lifetime_.guard([this, act = std::move(act)] {
    act();
    --pending_;
  }));
}

LogPage ForeignLog::read(const std::string& domain, const Selector& selector, LogQuery query,
                         Seq whole_after) {
  using Kind = LogQuery::Kind;
  if (query.kind == Kind::verify) return {.through = fork_of(query.after)};
  if (query.kind == Kind::values) return {.through = query.through};
  if (query.kind == Kind::locate) {
    return {.through = std::max(whole_after, position_at(domain, query.since))};
  }
  const auto edge = whole_after - 1;
  if (query.after < edge) query.through = std::min(query.through, edge);
  auto page = read_entries(domain, selector, query);
  if (query.after == edge && query.reported < whole_after) {
    page.gap = {std::max(page.gap.through, whole_after), true};
  }
  return page;
}

LogPage ForeignLog::read_entries(const std::string& domain, const Selector& selector,
                                 const LogQuery& query) {
  LogPage page{.through = query.through};
  if (const auto log = domains_.find(domain); log != domains_.end()) {
    page = log->second->read_entries(selector, query);
  }
  const auto lost = std::max(state_.lost, page.gap.through);
  page.gap = {query.after < lost ? std::min(lost, query.through) : 0};
  return page;
}

Seq ForeignLog::position_at(const std::string& domain, Instant time) {
  const auto log = domains_.find(domain);
  const auto position = log != domains_.end() ? log->second->position_at(time) : 0;
  return std::max(position, time >= lost_by_ ? std::min(state_.lost, head_) : 0);
}

}  // namespace blaster
