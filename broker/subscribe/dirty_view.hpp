#pragma once

#include "broker/log/send_scheduler.hpp"
#include "broker/subscribe/interest.hpp"

namespace blaster {

// One subscription's place in an interest's dirty log, and its memory of what it has seen there.
//
// It takes dirty reads only while no earlier message can still be owed to it, so order is kept.
// One that falls behind gets the messages when they are committed instead, and joins again later.
class DirtyView final : public SendScheduler::Sender {
 public:
  // A topic whose last value, for the subscriber, is a dirty read.
  struct Shown {
    DirtyLog::Name name;
    WriteId write_id;
    std::string mid;  // Only if a repeat under its `dedupe` key could stand for it.
  };

  class Sink {
   public:
    virtual ~Sink() = default;
    virtual bool caught_up() const = 0;
    // While false, nothing is shown. Call advance() when that ends.
    virtual bool has_room() const { return true; }
    // Returns whether the subscriber was sent it.
    virtual bool show_dirty(const Slice& writes, bool new_run) = 0;
    // The master has decided on the stream's writes up to here, and those it took have been read.
    virtual void dirty_decided(const WriteId& through) = 0;
    // The last value shown for this topic was never committed. Call settle() once that is mended.
    virtual void dirty_refuted(DirtyView& view, const Shown& shown) = 0;
  };

  enum class Verdict { deliver, skip, correct };

  // `fresh`: the subscriber has no claim to what was published before now.
  DirtyView(Loop& loop, Interest& interest, SendScheduler& scheduler, Sink& sink, bool fresh)
      : Sender{scheduler}, loop_{loop}, interest_{interest}, sink_{sink} {
    if (fresh) fresh_from_ = interest.dirty().progress();
  }

  // A backlog too long to be shown must not keep a newcomer from what is published now.
  void pass_over_backlog();
  // The log has grown, or the subscription's state has changed.
  void advance();
  // Only while the interest is current and the subscription has caught up.
  void report_decided();
  // What to do with a committed entry that the subscription has reached.
  Verdict on_committed(const Message& entry, bool initial);
  // Forgets a refuted value; returns false if another has been shown since.
  bool settle(const Shown& shown);
  // The subscriber has dropped the domain's values, so what was shown is owed again once committed.
  void forget_values(std::string_view domain);
  // A write has been decided that the subscriber has neither been shown nor read as committed.
  bool is_behind() const;
  std::weak_ptr<const void> watch() const { return lifetime_.watch(); }

 private:
  struct Range {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
  };
  struct Stream {
    std::uint64_t handled = 0;         // The last that was shown, or read as committed.
    std::uint64_t reported = 0;        // The last that the sink knows to be decided.
    std::deque<Range> shown;           // Not yet read as committed.
    std::optional<std::uint64_t> run;  // Of the last range, while it can grow.
  };

  void send_some() override { advance(); }
  bool try_to_join();
  bool could_overtake(const DirtyLog::Entry& entry);
  bool could_overtake_lanes(std::uint64_t own);
  void show(const DirtyLog::Entry& entry);
  bool was_shown(const WriteId& write_id);
  void review();
  std::string_view key_of(std::string_view domain, std::string_view topic);

  Loop& loop_;
  Interest& interest_;
  Sink& sink_;
  std::optional<std::uint64_t> fresh_from_;  // The log's progress when a fresh subscriber came.
  std::optional<std::uint64_t> next_;        // Empty while it has not joined.
  std::map<std::uint64_t, Stream> streams_;
  StringMap<std::pair<WriteId, std::string>> last_shown_;  // As in Shown, under key_of().
  ByteBuffer key_;
  Timer review_timer_{loop_, [this] { review(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
