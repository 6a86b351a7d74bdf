#include "broker/subscribe/stored_mirrors.hpp"

#include "broker/log/log_reader.hpp"
#include "broker/log/retraction.hpp"
#include "broker/log/stored_slice.hpp"

namespace blaster {
namespace {

// One log's records: its position under the prefix itself, and each value under its topic.
struct MirroredLog {
  std::string domain;
  std::string log;

  static MirroredLog of(const TopicLog& mirror) { return {mirror.domain(), mirror.log()}; }
  std::string prefix() const { return "m" + domain + '\0' + log + '\0'; }
  std::string key(std::string_view topic) const { return prefix().append("v").append(topic); }
  KeyRange records() const { return starting_with(prefix()); }
};

std::vector<MirroredLog> mirrored_logs(Journal& journal) {
  std::vector<MirroredLog> logs;
  for (auto rest = starting_with("m");;) {
    const auto known = logs.size();
    const auto take = [&](std::string_view key, std::string_view /*value*/) {
      key.remove_prefix(1);
      logs.push_back({std::string{take_until(key, '\0')}, std::string{take_until(key, '\0')}});
      return false;
    };
    journal.scan_intact(rest, take, [](std::string_view /*key*/) {});
    if (logs.size() == known) return logs;
    rest.from = logs.back().records().to;
  }
}

}  // namespace

class StoredMirrors::Copy final : Interest::Watcher, LogReader::Sink {
 public:
  Copy(SubscribeContext& node, const Place& place)
      : node_{node},
        journal_{node.local->journal()},
        interest_{node.interests->make_stored(*place.first, place.second,
                                              [this](Interest& made) { restore_all(made); })},
        place_{interest_->watch(*this)} {
    for (const auto& [log, mirror] : interest_->mirrors()) {
      read(*mirror, cursor_at(mirror->position()));
    }
  }
  ~Copy() override { interest_->unwatch(place_); }
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;

 private:
  void restore_all(Interest& interest) {
    for (const auto& stored : mirrored_logs(journal_)) {
      if (in_scope(interest.scope(), stored.domain)) restore(interest, stored);
    }
  }

  // A copy with a hole in it is of no use, and the master has the values.
  void restore(Interest& interest, const MirroredLog& stored) {
    std::vector<Slice> values;
    std::optional<Position> position;
    bool whole = true;
    const auto take = [&](std::string_view key, std::string_view value) {
      key == stored.prefix() ? void(position = binary::decode<Position>(value))
                             : values.push_back(from_stored(value));
      return true;
    };
    journal_.scan_intact(stored.records(), take, [&](std::string_view /*key*/) { whole = false; });
    if (!whole || !position) return journal_.clear(stored.records());
    interest.open_mirror(stored.domain, stored.log).fill(std::move(values), *position);
  }

  void read(TopicLog& mirror, const LogCursor& cursor) {
    auto& reader = readers_[mirror.log()] = std::make_unique<LogReader>(
        mirror, interest_->selector(), scheduler_, static_cast<Sink&>(*this), cursor,
        LogReader::Options{.latest = true, .values_after_reset = true});
    reader->start();
  }

  void log_opened(TopicLog& mirror) override {
    read(mirror, {.since = interest_->made(), .values_after = 0});
  }
  void log_closing(TopicLog& mirror) override {
    readers_.erase(mirror.log());
    journal_.clear(MirroredLog::of(mirror).records());
  }
  void dirty_added() override {}
  void interest_changed() override {
    if (const auto& error = interest_->error()) on_failure(*error);
  }

  // Values come in the order of `seq`, so those up to any of them make a position too.
  void on_entries(LogReader& reader, const Slice& entries, bool /*initial*/) override {
    const auto stored = MirroredLog::of(reader.topic_log());
    for (auto rest = entries; !rest.empty() && Mirror::keeps(*rest.envelope);) {
      const auto entry = rest.take(1);
      auto key = stored.key(entry.front().topic);
      entry.front().is_erasure() && !is_retraction(*entry.envelope)
          ? journal_.erase(std::move(key))
          : journal_.put(std::move(key), stored_form(entry));
    }
    journal_.put(stored.prefix(), binary::encode(Position{{}, entries.last_seq(), entries.time}));
  }
  void on_progress(LogReader& reader) override {
    journal_.put(MirroredLog::of(reader.topic_log()).prefix(),
                 binary::encode(Position{{}, reader.position(), reader.time()}));
  }
  void on_gap(LogReader& reader, const Gap& gap) override {
    if (gap.reset) journal_.clear(MirroredLog::of(reader.topic_log()).records());
  }
  void on_pace(LogReader& /*reader*/) override {}
  void on_failure(const Error& error) override {
    if (std::exchange(problem_, error.message) == error.message) return;
    node_.loop.log(Severity::warning, "cluster/mirror is not kept up to date: " + error.message);
  }

  // The readers then fall behind, and later store only what is still a value.
  bool disk_is_busy() {
    if (!journal_.behind() && !journal_.check_free_space()) return false;
    retry_.by(node_.loop.now() + Millis{100});
    return true;
  }

  SubscribeContext& node_;
  Journal& journal_;
  std::string problem_;
  SendScheduler scheduler_{node_.loop, [this] { return disk_is_busy(); }};
  Timer retry_{node_.loop, [this] { scheduler_.drained(); }};
  std::shared_ptr<Interest> interest_;
  Interest::Watchers::iterator place_;
  std::map<std::string, std::unique_ptr<LogReader>> readers_;  // By log.
};

StoredMirrors::StoredMirrors(SubscribeContext& node) : node_{node} { configure(); }
StoredMirrors::~StoredMirrors() = default;

// No two overlap, since they would share records.
std::vector<StoredMirrors::Place> StoredMirrors::places() const {
  std::vector<Place> places;
  DomainScope rest;
  for (const auto& entry : node_.config.mirror) {
    const auto name = entry == "(default)" ? "" : entry;
    if (!in_scope(rest, name)) continue;
    for (auto& branch : node_.upstreams->branches(rest.narrowed_to(name), std::nullopt, false)) {
      if (branch.by_content || branch.upstream->fixed() || branch.upstream->member()) continue;
      places.emplace_back(branch.upstream, std::move(branch.scope));
    }
    rest.except.push_back(name);
  }
  return places;
}

void StoredMirrors::configure() {
  const auto wanted = places();
  std::erase_if(copies_, [&](const auto& copy) { return !holds(wanted, copy.first); });
  for (const auto& place : wanted) {
    if (!copies_.contains(place)) copies_[place] = std::make_unique<Copy>(node_, place);
  }
  drop_unwanted_records();
}

void StoredMirrors::drop_unwanted_records() {
  auto& journal = node_.local->journal();
  for (const auto& stored : mirrored_logs(journal)) {
    const auto wants = [&](const auto& copy) { return in_scope(copy.first.second, stored.domain); };
    if (std::ranges::none_of(copies_, wants)) journal.clear(stored.records());
  }
}

}  // namespace blaster
