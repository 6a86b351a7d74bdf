#pragma once

#include "broker/domain/topics/feed.hpp"
#include "broker/domain/topics/outlet.hpp"

namespace blaster {

// How far a reader has come. It is all that a subscription needs to carry on from another feed of
// the same log.
struct Bookmark {
  std::optional<Seq> position;  // Empty: where the log stood at `since`.
  Instant since{};
  // Set while initial values are due: those after this, and up to `position`, are still to be sent.
  std::optional<Seq> values_after;
  Seq reported = 0;  // Losses up to here have been announced.
};

// One subscription's place in one feed. It hands over every matching entry once and in order, or
// says that some are lost, and never more than the outlet takes.
class Reader final : public Outlet::Sender {
 public:
  // None of these calls may destroy a reader.
  class Sink {
   public:
    virtual ~Sink() = default;
    virtual void on_entry(Reader& reader, const MessagePtr& entry, bool initial) = 0;
    // Entries that come in a run are handed over together to a sink that takes them so.
    virtual bool takes_runs() const { return false; }
    virtual void on_run(Reader& /*reader*/, const MessagePtr& /*first*/, Run /*run*/) {}
    virtual void on_loss(Reader& reader, const Loss& loss) = 0;
    // All up to position(), initial values included, has been handed over.
    virtual void on_progress(Reader& reader) = 0;
    // live() has changed.
    virtual void on_pace(Reader& reader) = 0;
    virtual void on_failure(const Error& error) = 0;
  };

  struct Options {
    bool latest = false;
    bool values_after_reset = false;
  };

  // Does nothing until start().
  Reader(Feed& feed, const Selector& selector, Outlet& outlet, Sink& sink, Bookmark bookmark,
         Options options);
  ~Reader() override;

  void start();
  // Reports progress if the log has moved far beyond the last entry that matched.
  bool report_if_far();

  Feed& feed() const { return feed_; }
  const Selector& selector() const { return selector_; }
  // It is at the head.
  bool live() const { return live_; }
  Seq position() const;
  Bookmark bookmark() const;

  std::uint64_t channel = 0;  // The sink's own name for this reader.

 private:
  friend class Feed;
  bool takes_run(const Message& first) const;
  void offer(const MessagePtr& entry, Run run = {});
  void wake();

  void send_some() override;
  LogQuery next_query() const;
  void ask(const LogQuery& query);
  void take(const LogQuery& query, const LogPage& page);
  void take_entries(const LogPage& page);
  void lose(const Loss& loss);
  void report();
  void set_live(bool live);

  Feed& feed_;
  const Selector& selector_;
  Sink& sink_;
  Options options_;
  Bookmark mark_;  // While live, the position lags: entries that do not match leave it alone.
  std::optional<Seq> told_;  // The last position that the sink knows of.
  bool started_ = false;
  bool live_ = false;
  bool asking_ = false;
  bool verified_ = false;  // The master has the position, though this feed may not have reached it.
  std::list<Reader*>::iterator listed_;
  Timer retry_;
  Lifetime lifetime_;
};

}  // namespace blaster
