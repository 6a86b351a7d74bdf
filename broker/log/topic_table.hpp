#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <vector>

#include "broker/log/message.hpp"

namespace blaster {

// What a node's topic tables hold together, to set against its limits.
struct TopicUsage {
  std::size_t topics = 0;  // That have a value.
  std::size_t value_bytes = 0;
};

// A topic's last values or, once it has none, the erasure that took them.
class Topic {
 public:
  explicit Topic(std::string name) : name_{std::move(name)} {}

  const std::string& name() const { return name_; }
  std::size_t size() const { return entries_.size(); }
  // 0 is the newest.
  const MessagePtr& at(std::size_t age) const {
    return entries_[(newest_ + entries_.size() - age) % entries_.size()];
  }
  const MessagePtr& last() const { return entries_[newest_]; }
  bool erased() const { return last()->is_erasure(); }

  // The newest entry that is no longer the last, and the newest such that was never stored.
  Seq superseded() const { return superseded_; }
  Seq superseded_unstored() const { return superseded_unstored_; }

 private:
  friend class TopicTable;
  std::string name_;
  std::vector<MessagePtr> entries_;  // A ring; never empty in a table.
  std::size_t newest_ = 0;
  Seq superseded_ = 0;
  Seq superseded_unstored_ = 0;
  Seq indexed_ = 0;  // Its key in `by_seq_`.
  bool moved_ = false;
};

// The outcome of a log: each topic's last entries, by name and by age. Read in the order of `seq`,
// it is the log without what has been superseded.
//
// Erasures are kept, up to a bound, so that a reader who was away learns of them. forgotten() is
// the newest that had to go.
class TopicTable {
 public:
  using Dropped = std::function<void(const Message&)>;
  using Visit = std::function<bool(const Topic&)>;  // False ends the walk.

  // `dropped` hears of each entry that leaves the table.
  TopicTable(TopicUsage& usage, Dropped dropped) : usage_{usage}, dropped_{std::move(dropped)} {}
  ~TopicTable() { clear(); }
  TopicTable(const TopicTable&) = delete;
  TopicTable& operator=(const TopicTable&) = delete;

  // Makes `entry` its topic's last, keeping `depth` values in all.
  void apply(const MessagePtr& entry, std::size_t depth);
  void clear();

  const Topic* find(std::string_view name) const;
  // Null if the topic has no value.
  const Message* value(std::string_view name) const;
  bool holds(const Message& entry) const;
  void walk_by_name(std::string_view from, const Visit& visit) const;
  void walk_by_seq(Seq after, const Visit& visit) const;

  std::size_t values() const { return topics_.size() - erasures_.size(); }
  Seq forgotten() const { return forgotten_; }

 private:
  using Hash = absl::Hash<std::string_view>;

  Topic& find_or_add(const std::string& name);
  void supersede(Topic& topic);
  void keep(Topic& topic, const MessagePtr& entry, std::size_t depth);
  void drop(const Message& entry);
  void forget_oldest_erasure();
  void index_moved() const;

  TopicUsage& usage_;
  Dropped dropped_;
  absl::flat_hash_map<std::string_view, std::unique_ptr<Topic>, Hash, std::equal_to<>> topics_;
  absl::btree_map<std::string_view, const Topic*> by_name_;
  // A busy topic changes far more often than anyone reads by age, so `by_seq_` is put right only
  // before it is used, or when many topics have moved.
  mutable absl::btree_map<Seq, const Topic*> by_seq_;
  mutable std::vector<Topic*> moved_;
  absl::btree_set<Seq> erasures_;
  std::size_t bytes_ = 0;
  Seq forgotten_ = 0;
};

}  // namespace blaster
