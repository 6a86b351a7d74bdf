#pragma once

#include "broker/log/send_scheduler.hpp"
#include "broker/subscribe/interest.hpp"

namespace blaster {

// One subscription's place in an interest's dirty log, and its memory of what it has seen there.
//
// Invariant: an entry is shown only if each earlier write of its sender has been shown, or was
// settled by a moment up to which the subscription has read the master's log. So nothing that is
// owed can come later. Until that holds, the entry waits, and may arrive committed instead.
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
    // It has read all that the interest's mirrors hold.
    virtual bool caught_up() const = 0;
    // While false, nothing is shown. Call advance() when that ends.
    virtual bool has_room() const { return true; }
    // The subscriber is a node that has shown these writes itself.
    virtual bool has_shown(const Envelope& /*envelope*/) const { return false; }
    // Returns whether the subscriber was sent it. `inherited` is as in DirtyLog::Entry.
    virtual bool show_dirty(const Slice& writes, bool inherited) = 0;
    // The master has decided on the stream's writes up to here. Those that it took have been read,
    // or will be before the subscription is current.
    virtual void dirty_decided(const WriteId& through) = 0;
    // No word has come of the stream's writes up to here, and the master may yet take them.
    virtual void dirty_given_up(const WriteId& /*through*/) {}
    // The stream's writes up to here are from before the subscriber came, and may yet turn up.
    virtual void dirty_waived(const WriteId& /*through*/) {}
    // The last value shown for this topic was never committed. Call settle() once that is mended.
    virtual void dirty_refuted(DirtyView& view, const Shown& shown) = 0;
  };

  struct Options {
    // A subscriber that resumes nothing has no claim to what was settled before it came.
    Moment fresh_at = 0;
    // It keeps a sender's order across the sender's restarts. Others get the backlog of an earlier
    // run when it is committed, and nothing new waits for that.
    bool lasting = false;
    // It is lasting, and may lack any part of such a backlog.
    bool was_behind = false;
  };

  enum class Verdict { deliver, skip, correct };

  DirtyView(Loop& loop, Interest& interest, SendScheduler& scheduler, Sink& sink, Options options)
      : Sender{scheduler}, loop_{loop}, interest_{interest}, sink_{sink}, options_{options} {}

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
  struct Stream {
    std::uint64_t handled = 0;   // Nothing up to here is owed any more.
    std::uint64_t passed = 0;    // The last that was left to arrive committed.
    std::uint64_t reported = 0;  // The last that the sink knows to be decided.
    std::uint64_t given_up = 0;  // The last that it has been told to let go of.
    // Those that were shown, and have not yet been read as committed.
    std::uint64_t shown_from = 1;
    std::uint64_t shown_to = 0;

    bool has_shown() const { return shown_from <= shown_to; }
  };
  enum class Step { show, pass, wait };

  void send_some() override { advance(); }
  bool may_join() const;
  Step step_for(const DirtyLog::Entry& entry);
  bool follows_all_before(const DirtyLog::Entry& entry);
  bool is_clear_of(std::uint64_t id, const DirtyLog::Marks& marks, bool own);
  bool has_read(Moment moment) const;
  void waive(const WriteId& through);
  void show(const DirtyLog::Entry& entry);
  void remember(const Message& write);
  void pass(const DirtyLog::Entry& entry);
  bool was_shown(const WriteId& write_id);
  void report_other_lanes(std::uint64_t own);
  void report(std::uint64_t id, const DirtyLog::Marks& marks);
  void review();
  void report_refuted();
  std::string_view key_of(std::string_view domain, std::string_view topic);

  Loop& loop_;
  Interest& interest_;
  Sink& sink_;
  const Options options_;
  bool joined_ = false;
  std::uint64_t next_ = 0;
  Moment read_through_ = 0;
  std::map<std::uint64_t, Stream> streams_;
  StringMap<std::pair<WriteId, std::string>> last_shown_;  // As in Shown, under key_of().
  ByteBuffer key_;
  Timer review_timer_{loop_, [this] { review(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
