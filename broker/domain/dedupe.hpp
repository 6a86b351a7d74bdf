#pragma once

#include <deque>

#include "broker/domain/producers.hpp"
#include "broker/log/message.hpp"

namespace blaster {

// The outcomes of a domain's last writes that had a `dedupe` key. The keys of one commit share a
// record; those of memory-only writes wait a little for one, and cause no sync of their own.
// A key counts for its user, op, and topic, queue or addressee. Numbered ones go to Producers.
class Dedupe {
 public:
  explicit Dedupe(const DomainContext& context);

  std::optional<WriteResult> find(const Message& write) const;
  // Returns false, and does nothing, if the key is known.
  bool remember(const Message& write, Seq seq, const std::string& job = {});

 private:
  struct Entry {
    std::string key;
    Seq seq = 0;
    std::string job;

    static void fields(auto& self, auto&& visit) {
      visit(1, "key", self.key);
      visit(2, "seq", self.seq);
      visit(3, "job", self.job);
    }
  };
  struct Run {
    std::vector<Entry> entries;

    static void fields(auto& self, auto&& visit) { visit(1, "entries", self.entries); }
  };

  const Entry* unscoped_entry(const Message& write) const;
  bool add(Entry entry);
  void save_soon();
  void save();

  const DomainContext& context_;
  std::string prefix_;
  Producers producers_{context_};
  bool has_unscoped_ = false;  // Keys of format 1, which count for every topic, queue or addressee.
  std::deque<Entry> entries_;  // Oldest first.
  StringMap<const Entry*, std::string_view> by_key_;
  std::uint64_t added_ = 0;  // Entries ever. A record's number is that of its last entry.
  std::uint64_t saved_ = 0;
  std::uint64_t cleared_ = 0;
  bool saving_ = false;
  Timer save_timer_{context_.loop, [this] { save_soon(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
