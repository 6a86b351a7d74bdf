#pragma once

#include "broker/domain/topics/feed.hpp"

namespace blaster {

class Want;

// A slave's copy of the part of one log that a want selects: its recent entries, and each topic's
// last. It answers for the stretch that it has followed unbroken, and asks the master for the rest.
class Mirror final : public Feed {
 public:
  Mirror(Loop& loop, FeedPool& pool, Want& want, std::string domain, std::string log);

  // From the node above: values first if the want has them, then a mark, then entries.
  void add_initial(const MessagePtr& value);
  void mark(Seq seq);
  void add_entry(const MessagePtr& entry);
  void lose(const Loss& loss);
  // The want is being placed again. Returns where to go on from, if the mirror has got that far.
  std::optional<Seq> resume_from();

  bool ready() const override { return ready_; }
  void read(const Selector& selector, const LogQuery& query, const Answer& answer) override;

  Want& want() const { return want_; }
  // It holds the value of every topic that the want selects.
  bool complete() const;

 private:
  std::optional<LogPage> read_here(const Selector& selector, const LogQuery& query) const;
  bool has_room();

  Want& want_;
  bool positioned_ = false;
  bool ready_ = false;
  bool overflowed_ = false;  // Its values passed the node's limits and were dropped.
  Seq erasures_from_ = 0;    // Erasures before this are not in the table.
  Seq lost_through_ = 0;
  Seq reset_through_ = 0;
};

}  // namespace blaster
