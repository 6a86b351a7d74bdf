#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_set.h>

#include <functional>

#include "broker/base/string_map.hpp"
#include "broker/log/topic.hpp"

namespace blaster {

// What a node's topic tables hold together, to set against its limits.
struct TopicUsage {
  std::size_t topics = 0;       // That have a value, or are about to.
  std::size_t value_bytes = 0;  // Once applied, since only then do they push others out.
};

// The outcome of a log: each topic's last entries, by name and by age. An entry comes in two steps:
// it is staged when the master accepts it, and applied when readers may see it.
//
// A value stays in its block. When the blocks that have left the log's tail outweigh the values,
// those left in the oldest mostly superseded ones are copied out. So the table takes at most twice
// the memory that it counts, and steady traffic supersedes nearly all before any is copied.
//
// Erasures are kept, up to a bound, so that a reader who was away learns of them. forgotten() is
// the newest that had to go.
class TopicTable {
 public:
  using Dropped = std::function<void(Seq)>;

  // `dropped` hears of each persistent entry that leaves the table.
  TopicTable(TopicUsage& usage, Dropped dropped) : usage_{usage}, dropped_{std::move(dropped)} {}
  ~TopicTable() { clear(); }
  TopicTable(const TopicTable&) = delete;
  TopicTable& operator=(const TopicTable&) = delete;

  // Null if nothing has been staged or applied under this name.
  Topic* look_up(std::string_view name) {
    const auto found = topics_.find(name);
    return found == topics_.end() ? nullptr : found->get();
  }
  Topic* add(std::string_view name);  // One that is new. An entry must be staged for it at once.
  // Finds topics for a walk through a slice. It looks ahead, further the longer the walk has been,
  // because the cache misses of look-ups overlap only if little lies between them.
  class Finder {
   public:
    Finder(TopicTable& table, const Slice& slice) : table_{table}, slice_{slice} {}
    Topic* operator[](std::uint32_t index) {
      if (index >= to_) look_ahead(index);
      auto* found = found_[index - from_];
      return found != nullptr ? found : table_.look_up(slice_[index].topic);  // It may be new.
    }

   private:
    void look_ahead(std::uint32_t index);

    TopicTable& table_;
    const Slice& slice_;
    std::uint32_t from_ = 0;
    std::uint32_t to_ = 0;
    std::array<Topic*, 32> found_;
  };

  // Stages the first of `entries` that is not yet. `topic` is what look_up() gave for it, and
  // `bytes` its Value::bytes_of.
  [[gnu::always_inline]] Topic& stage(LogEntries& entries, Topic* topic, std::uint32_t bytes,
                                      bool has_meta) {
    const auto index = static_cast<std::uint32_t>(entries.topics.size());
    if (topic == nullptr) topic = add(entries.slice[index].topic);
    const bool is_value = entries.slice.envelope->op != Op::erase;
    for (auto* usage : {&usage_, &own_}) {
      usage->topics += std::size_t{is_value} - std::size_t{topic->will_have_value_};
    }
    topic->will_have_value_ = is_value;
    topic->will_have_meta_ = is_value && has_meta;
    topic->staged_ = {&entries, index, bytes};
    __builtin_prefetch(topic->values_.data() + topic->oldest());
    if (index == 1) entries.topics.reserve(entries.slice.count);
    entries.topics.push_back(topic);
    entries.value_bytes += bytes;
    return *topic;
  }
  void stage_all(LogEntries& entries);  // For a mirror, where no key is inherited.
  // Makes each its topic's last. They come in the order of staging, which is that of `seq`.
  void apply(std::unique_ptr<LogEntries> entries);
  // The entries up to here have left the tail.
  void compact_through(Seq seq);
  // Growing a table of millions in one step would hold up the node.
  void reserve(std::size_t topics) { topics_.reserve(topics); }
  void clear();
  // The same, and the next entries may have any numbers.
  void reset() {
    clear();
    compacted_ = forgotten_ = 0;
  }

  // These see only what has been applied. False from `visit` ends a walk.
  const Topic* find(std::string_view name) const;
  void walk_by_name(std::string_view from, const std::function<bool(const Topic&)>& visit) const;
  // Every value, the earlier ones of a topic too.
  void walk_by_seq(Seq after, const std::function<bool(const Topic&, const Value&)>& visit) const;
  Seq newest() const { return by_seq_.empty() ? 0 : by_seq_.rbegin()->first; }
  std::size_t values() const { return by_name_.size() - erasures_.size(); }
  Seq forgotten() const { return forgotten_; }

 private:
  struct ByName {
    using is_transparent = void;
    static std::string_view name(std::string_view name) { return name; }
    static std::string_view name(const std::unique_ptr<Topic>& topic) { return topic->name(); }
    std::size_t operator()(const auto& one) const { return StringHash{}(name(one)); }
    bool operator()(const auto& a, const auto& b) const { return name(a) == name(b); }
  };

  void supersede(Topic& topic, bool by_erasure);
  void keep(Topic& topic, Value value, std::size_t depth);
  void drop(const Value& value);
  void note_if_sparse(LogEntries& entries);
  void compact_sparse();
  void dissolve(Seq last);
  void forget_oldest_erasure();

  TopicUsage& usage_;
  Dropped dropped_;
  absl::flat_hash_set<std::unique_ptr<Topic>, ByName, ByName> topics_;
  absl::btree_map<std::string_view, const Topic*> by_name_;
  absl::btree_map<Seq, std::unique_ptr<LogEntries>> by_seq_;  // Under their last.
  std::vector<Seq> emptied_;                                  // These two hold keys of `by_seq_`.
  absl::btree_set<Seq> sparse_;   // Out of the tail, and more than half superseded.
  std::size_t pinned_bytes_ = 0;  // The blocks of all that are out of the tail.
  absl::btree_set<Seq> erasures_;
  TopicUsage own_;  // Its part of `usage_`.
  Seq compacted_ = 0;
  Seq forgotten_ = 0;
};

}  // namespace blaster
