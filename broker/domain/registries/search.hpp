#pragma once

#include <deque>

#include "broker/domain/registries/records.hpp"

namespace blaster::work {

// One `query`, as a walk over ids in byte order that can stop and go on. A cursor for each set
// names the next id that could match, so an `and` skips whatever its smallest set lacks.
//
// Cursors are emptied between turns: each id is judged by the registry as it was at one moment.
class Search {
 public:
  Search(const RecordSource& records, const RegistryKeys& keys, const Request& request);

  // Returns true when the answer is complete. Throws Damaged.
  bool run_turn();
  // For a search that is not complete, a short page with `next`.
  Reply reply() &&;
  bool counts() const { return counts_; }

 private:
  struct Entry {
    std::string id;
    std::string member;
  };
  struct Cursor {
    std::string prefix;
    std::vector<Entry> read;
    std::size_t at = 0;
    bool ended = false;  // Nothing follows `read`.
  };
  struct Term {
    Where::Kind kind{};
    std::optional<Scalar> from;
    std::optional<Scalar> to;
    Cursor* cursor = nullptr;
    std::vector<Term> operands;
  };

  Term compile(const Where& where, const RegistryKeys& keys, const std::string& registry);
  static bool bounded(const Term& term);
  const Entry* seek(Cursor& cursor);
  const std::string* candidate(const Term& term);
  bool matches(const Term& term);
  void accept();

  const RecordSource& records_;
  std::deque<Cursor> cursors_;
  Term root_;
  bool counts_;
  std::size_t limit_;

  std::string position_;  // No id before it remains to be judged.
  std::size_t effort_ = 0;
  bool ended_ = false;
  bool page_full_ = false;
  Names ids_;
  std::size_t bytes_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace blaster::work
