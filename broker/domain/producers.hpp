#pragma once

#include <absl/container/btree_map.h>

#include "broker/base/command.hpp"
#include "broker/base/string_map.hpp"

namespace blaster {

// A `dedupe` key of the form `~PRODUCER~NUMBER`: 16 characters, then a decimal number.
struct ProducerNumber {
  std::string_view producer;
  std::uint64_t number = 0;

  static std::optional<ProducerNumber> parse(std::string_view key);
};

// The numbers that each user's producers have used in a domain, and what recent ones came to.
//
// A highest number would not do: earlier writes may be queued at one node while a later one arrives
// through another, and a refused write is tried again after later ones. So a producer has ranges,
// nearly always one, and no other producer's writes can push them out.
//
// The records are a log of changes. When it has outgrown the state it is replaced by the state,
// trimmed to its bounds. Trimming forgets the oldest, which risks a repeat and never a loss.
class Producers {
 public:
  explicit Producers(const DomainContext& context);

  // The result lacks `seq` and `job` if only the number is still known.
  std::optional<WriteResult> find(std::string_view user, const ProducerNumber& write) const;
  // Returns false, and does nothing, if the number is known.
  bool add(std::string_view user, const ProducerNumber& write, Seq seq, const std::string& job);
  void save();

 private:
  // Numbers from `first` on. Their `seq`s count on too; one with a `job` is alone.
  struct Stretch {
    std::uint64_t first = 0;
    std::uint64_t count = 0;
    Seq seq = 0;
    std::string job;

    bool absorb(const Stretch& next);
    static void fields(auto& self, auto&& visit) {
      visit(1, "first", self.first);
      visit(2, "count", self.count);
      visit(3, "seq", self.seq);
      visit(4, "job", self.job);
    }
  };
  struct Producer {
    absl::btree_map<std::uint64_t, std::uint64_t> ranges;  // Each end, by its first number.
    absl::btree_map<std::uint64_t, Stretch> results;       // By first number.
    std::uint64_t last_use = 0;

    bool has(std::uint64_t number) const;
    void add(const Stretch& stretch);
  };
  // One producer's part of a record.
  struct Change {
    std::string name;  // The producer, then the user.
    std::vector<Stretch> stretches;

    static void fields(auto& self, auto&& visit) {
      visit(1, "name", self.name);
      visit(2, "stretches", self.stretches);
    }
  };
  struct Changes {
    std::vector<Change> changes;

    static void fields(auto& self, auto&& visit) { visit(1, "changes", self.changes); }
  };
  using Table = StringMap<Producer>;

  void apply(const Change& change);
  void write_unsaved();
  std::vector<Table::value_type*> trim();
  void compact();

  const DomainContext& context_;
  std::string prefix_;
  Table producers_;
  Changes unsaved_;
  Producer* current_ = nullptr;  // That of the last of `unsaved_`, while a client adds to it.
  std::uint64_t uses_ = 0;
  std::uint64_t next_record_ = 0;
  std::size_t log_weight_ = 0;    // Stretches and records on disk.
  std::size_t state_weight_ = 0;  // The same, after the last compaction.
};

}  // namespace blaster
