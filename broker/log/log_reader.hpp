#pragma once

#include "broker/log/send_scheduler.hpp"
#include "broker/log/topic_log.hpp"

namespace blaster {

// How far a reader has come. It is all that a subscription needs to carry on from another copy
// of the same log.
struct LogCursor {
  std::optional<Seq> position;  // Empty: where the log stood at `since`.
  Instant since{};
  // Set while initial values are due: those after this, and up to `position`, are still to be sent.
  std::optional<Seq> values_after;
  Seq reported = 0;  // Losses up to here have been announced.
  Seq seen = 0;      // How far the subscriber says it has been, if that is not `position`.
  // The `time` of the entry at `seen`, or else at `position`; 0 if that is not known. A master that
  // is resumed with its memory may give out numbers again, but does so at other times.
  std::int64_t time = 0;
};

inline LogCursor cursor_at(const Position& position) {
  return {.position = position.seq, .time = position.time.value_or(0)};
}

// One subscription's place in one log. It hands over every matching entry once and in order, or
// says that some are lost, and never more than the send scheduler takes.
class LogReader final : public SendScheduler::Sender {
 public:
  // None of these calls may destroy a reader.
  class Sink {
   public:
    virtual ~Sink() = default;
    virtual void on_entries(LogReader& reader, const Slice& entries, bool initial) = 0;
    // `request`s, which come whether the reader is at the head or not.
    virtual void on_requests(LogReader& /*reader*/, const Slice& /*requests*/) {}
    virtual void on_gap(LogReader& reader, const Gap& gap) = 0;
    // All up to position(), initial values included, has been handed over.
    virtual void on_progress(LogReader& reader) = 0;
    // live() has changed.
    virtual void on_pace(LogReader& reader) = 0;
    virtual void on_failure(const Error& error) = 0;
    // While false, the reader stays behind. Call resume() when that ends.
    virtual bool has_room() const { return true; }
    // The same, while the reader may select more than its user's rights now allow.
    virtual bool is_entitled(const LogReader& /*reader*/) const { return true; }
  };

  struct Options {
    bool latest = false;
    bool values_after_reset = false;
  };

  // Does nothing until start(). It hands over only the topics that are `readable`.
  LogReader(TopicLog& topic_log, const Selector& selector, SendScheduler& scheduler, Sink& sink,
            LogCursor cursor, Options options, const NameFilter& readable = {});
  ~LogReader() override;

  void start();
  void resume() {
    if (started_ && !live_) wait_in_line();
  }
  // Reports progress if the log has moved far beyond the last entry that matched.
  bool report_if_far();

  TopicLog& topic_log() const { return topic_log_; }
  const Selector& selector() const { return selector_; }
  bool started() const { return started_; }
  // It is at the head.
  bool live() const { return live_; }
  Seq position() const;
  std::int64_t time() const { return time_at(position()); }  // As in LogCursor.
  LogCursor cursor() const;

  std::uint64_t channel = 0;  // The sink's own name for this reader.

 private:
  friend class TopicLog;
  bool may_hand_over() const { return sink_.has_room() && sink_.is_entitled(*this); }
  void offer(const Slice& entries);
  void offer_requests(const Slice& requests);
  void fall_behind(Seq position);
  void wake();
  void doubt();
  void report_soon() { live_ ? report() : told_.reset(); }

  void send_some() override;
  LogQuery next_query();
  void ask(const LogQuery& query);
  void take(const LogQuery& query, const LogPage& page);
  void take_entries(const LogPage& page);
  void take_verdict(Seq claimed, Seq fork);
  void lose(const Gap& gap);
  std::int64_t time_at(Seq position) const;
  void move_to(Seq position);
  void report();
  void set_live(bool live);

  TopicLog& topic_log_;
  std::unique_ptr<const Selector> narrowed_;  // If not all that is asked for is readable.
  const Selector& selector_;
  Sink& sink_;
  Options options_;
  LogCursor cursor_;  // While live, the position lags: entries that do not match leave it alone.
  std::optional<Seq> told_;  // The last position that the sink knows of.
  bool started_ = false;
  bool live_ = false;
  bool asking_ = false;
  bool verified_ = false;  // The master has the position, though this log may not have reached it.
  std::list<LogReader*>::iterator listed_;
  Timer retry_;
  Lifetime lifetime_;
};

}  // namespace blaster
