#pragma once

#include <deque>
#include <functional>

#include "broker/base/command.hpp"
#include "broker/log/leaps.hpp"
#include "broker/log/log_page.hpp"
#include "broker/log/topic_table.hpp"

namespace blaster {

// The stored part of a domain's log: a record for the log itself, and rows of its persistent
// entries. A row has what one commit added, under its last `seq`, so the store's work goes by
// commits. A value that outlives its row gets a row of its own.
//
// Invariants: every persistent entry after trimmed() is stored; of those before, only what a topic
// still holds. No `seq` is shown before a record that accounts for it is durable: the entry's own
// or, for a memory-only entry, the reservation of a block of numbers.
class StoredLog {
 public:
  struct Stored {
    Slice entries;
    std::int64_t logged = 0;   // Wall time.
    std::uint64_t offset = 0;  // Bytes of all persistent entries before these, ever.
    std::uint64_t end = 0;     // The offset of the next.
    bool ends_row = false;

    // The entries count as equally large.
    void drop_through(Seq seq) {
      const auto count = entries.count;
      entries.drop_through(seq);
      offset += (end - offset) * (count - entries.count) / count;
    }
  };
  using Visit = std::function<bool(const Stored&)>;

  explicit StoredLog(const DomainContext& context);

  // Recovery goes in pieces, and these return whether there are more. First the newest entries are
  // surveyed, and then finish_survey returns the last `seq` that may have been used. From there on
  // the log can grow, while all the entries up to that number are replayed.
  using Take = std::function<void(const Stored&)>;
  bool survey_some(const Take& take);
  Seq finish_survey();
  bool replay_some(const Take& take);
  // While this holds, the next entry must be numbered from what leap() returns.
  bool must_leap() const { return must_leap_; }
  void require_leap() { must_leap_ = true; }
  Seq leap(Seq from);
  // The position itself if this log, ending at `head`, has had it. If not, the point at which the
  // history that it is from most likely left this one, and no earlier.
  Seq fork_of(Seq position, Seq head) const;
  Seq distance(Seq after, Seq through) const { return leaps_.distance(after, through); }
  // Deletes every record of the log.
  void remove();

  const std::string& log() const { return state_.log; }
  bool exists() const { return exists_; }
  Seq trimmed() const { return state_.trimmed; }
  // Values up to here may have gone without an erasure in the log.
  Seq forgotten() const { return std::max(state_.restarted, state_.forgotten); }
  Seq forgotten_erasures() const { return state_.forgotten; }
  // No stored entry after this, trimmed or not, has failed to become a value.
  Seq unretained() const { return state_.unretained.value_or(state_.trimmed); }
  void note_unretained(Seq seq) { state_.unretained = std::max(unretained(), seq); }
  // StoredKeys has the records that it should. Format 1 had none.
  bool keys_stored() const { return state_.keys_stored; }
  void note_keys_stored() { raise(state_.keys_stored); }
  // Some value may have come without options, and so without a record in StoredKeys.
  bool has_plain_values() const { return state_.has_plain_values; }
  void note_plain_values() { raise(state_.has_plain_values); }
  // How many there were at the last trim.
  std::size_t topics() const { return state_.topics; }
  // The last entry of those that could not be read.
  Seq damaged() const { return damaged_; }
  std::size_t count() const { return count_; }
  std::uint64_t end_offset() const { return end_offset_; }

  // Makes the log's name permanent.
  void establish();
  void store(Slice entries);
  // Returns whether a memory-only entry with this number may be shown before the next commit.
  bool reserve(Seq seq);
  // The persistent entry is no longer one of its topic's.
  void release(Seq seq);
  // The table has let go of the erasures up to here.
  void forget_through(Seq seq);

  // Passes over damaged rows.
  void walk(Seq after, Seq through, const Visit& visit);
  LogPage read(const Selector& selector, Seq after, Seq through);
  // The last entry logged at or before that wall time.
  Seq locate(std::int64_t wall_millis, Seq head);

  // There is enough beyond what the settings keep to be worth a trim.
  bool overgrown() const;
  // Removes some of the oldest entries, none after `limit`, but for those that the table holds.
  // Returns whether it got anywhere.
  bool trim(Seq limit, const TopicTable& table);
  // A position after which at least that many bytes are stored.
  Seq leaving(std::uint64_t bytes) const;
  // The least limit with which it would.
  Seq next_trim() const { return extents_.empty() ? trimmed() : extents_.front().last; }

 private:
  struct State {
    std::string log;
    std::uint64_t identity = 0;  // Of the store that began this log.
    Seq reserved = 0;
    Seq trimmed = 0;
    Seq forgotten = 0;
    Seq restarted = 0;  // Where the log went on after it last lost its memory-only entries.
    std::uint64_t trimmed_offset = 0;
    std::optional<Seq> unretained;  // Format 1 did not say.
    std::uint64_t topics = 0;
    bool keys_stored = false;
    bool has_plain_values = false;
    Seq survey_after = 0;  // The end of an extent. It keeps a start quick, however long the log is.

    static void fields(auto& self, auto&& visit) {
      visit(1, "log", self.log);
      visit(2, "identity", self.identity);
      visit(3, "reserved", self.reserved);
      visit(4, "trimmed", self.trimmed);
      visit(5, "forgotten", self.forgotten);
      visit(6, "trimmedOffset", self.trimmed_offset);
      visit(7, "restarted", self.restarted);
      visit(8, "unretained", self.unretained);
      visit(10, "topics", self.topics);
      visit(11, "keysStored", self.keys_stored);
      visit(12, "hasPlainValues", self.has_plain_values);
      visit(13, "surveyAfter", self.survey_after);
    }
  };

  // Whole rows that are trimmed together, without being read: a 64th of what is kept, at most.
  struct Extent {
    Seq last = 0;
    std::size_t count = 0;
    std::uint64_t start = 0;  // Offsets.
    std::uint64_t end = 0;
    std::int64_t begun = 0;  // Wall times: of its first entry, and of its newest.
    std::int64_t logged = 0;

    void add(const Slice& entries, std::int64_t time, std::uint64_t offset) {
      last = entries.last_seq();
      count += entries.count;
      end = offset;
      logged = std::max(logged, time);
    }
  };

  using Extents = std::deque<Extent>;

  bool needs_new_extent(const Extents& extents, std::int64_t time) const;
  Extent& growing_extent(std::int64_t time);
  void recover_extent(Extents& extents, const Stored& stored);
  void raise(bool& flag) {
    if (flag) return;
    flag = true;
    save();
  }
  bool is_aged(const Extent& extent) const;
  bool is_full(std::size_t count, std::uint64_t bytes) const;
  void finish_row();
  void read_state();
  bool take_piece(Seq& after, Seq through, const Take& take);
  void begin_log();
  void save();
  std::string key(Seq seq) const { return numbered(entries_, seq); }

  const DomainContext& context_;
  std::string state_key_;  // Followed by its end, the key of a leap.
  std::string entries_;    // The prefix of their keys.
  State state_;
  bool exists_ = false;
  Leaps leaps_;
  bool must_leap_ = false;
  std::optional<Seq> leapt_from_;  // The latest in this run.
  Seq unsurveyed_ = 0;             // The survey began here.
  Seq surveyed_ = 0;
  Seq replayed_ = 0;
  bool row_begins_ = true;  // With the next entries to be given an extent.
  Seq damaged_ = 0;
  bool lost_records_ = false;  // Of the log's state.
  std::size_t count_ = 0;      // Entries after the trimmed part.
  std::uint64_t end_offset_ = 0;
  Extents extents_;
  Extents older_extents_;  // Those that the survey left out, until all are replayed.
  std::string row_;        // The last of the last extent, until the commit or a read.
  Seq usable_ = 0;         // The reservation, as far as it is durable and was made in this run.
  Lifetime lifetime_;
};

}  // namespace blaster
