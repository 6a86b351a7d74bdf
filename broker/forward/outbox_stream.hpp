#pragma once

#include "broker/forward/circuit.hpp"
#include "broker/forward/dirty_writes.hpp"
#include "broker/forward/lanes.hpp"
#include "broker/forward/send_window.hpp"
#include "broker/forward/stamps.hpp"
#include "broker/forward/waiting_index.hpp"
#include "broker/forward/write_window.hpp"
#include "broker/forward/writes.hpp"

namespace blaster {

// What the streams of one destination share.
struct StreamGroup {
  DomainId domain;
  bool by_content = false;  // Its writes were routed by a rule on their content, not by domain.
  std::size_t& node_bytes;  // What all the node's streams hold in memory.
  std::uint64_t era = 0;    // Higher than that of any earlier destination with its id in this run.
  bool has_settled = era != 0;  // Some write, of any lane.
  std::string last_problem;
};

// The writes that entered at this node for one lane of a destination, and that the master has yet
// to confirm.
//
// While confirmations come promptly they are only in memory, and their clients wait. When the
// upstream is down or slow, all of them go to disk and the clients are told `queued`. The oldest
// are always in memory; a long backlog's tail is on disk alone.
//
// A row on disk is a slice, under its last number. An empty row says that all up to its number is
// confirmed, though the next row may begin earlier.
//
// Each run of the node sends its writes as a stream of its own, so a new write never meets an old
// mark, even on a disk that has gone back in time. Stored writes keep their stream and number.
//
// Invariant: numbers leave in rising order, and never stand for another write. So a publish that
// has expired or been replaced is dropped and leaves a gap, and nothing is ever moved.
//
// Invariant: numbers start with the count of the store's starts, so an older run's writes come
// first, and they are settled before a circuit is opened for the next stream.
class OutboxStream final : Circuit::Listener, Upstream::User, Interests::DirtySource {
 public:
  // Null once the stream has been reclaimed, by when all its writes were settled.
  class Ref {
   public:
    Ref() = default;
    explicit Ref(const OutboxStream& stream) : stream_{&stream}, alive_{stream.lifetime_.watch()} {}
    const OutboxStream* get() const { return alive_.expired() ? nullptr : stream_; }

   private:
    const OutboxStream* stream_ = nullptr;
    std::weak_ptr<const void> alive_;
  };

  // `id` names its rows.
  OutboxStream(ForwardContext& node, StreamGroup& group, std::uint64_t id, Lane lane);
  ~OutboxStream() override { group_.node_bytes -= bytes_; }

  // These take up the stored writes of earlier runs, oldest first.
  void recover_row(const Slice& writes);
  void finish_recovery();
  // Refuses a write that would have to go to a disk that is full.
  Fault check_capacity() const;
  // Numbers the writes, and returns the last number. Only those with an id are told of success.
  std::uint64_t add(Slice writes, std::weak_ptr<ReplySink> client);
  void store_all();
  void reroute();
  // Gives up all its writes, and returns their number. Those on their way may still arrive.
  std::size_t discard(const Error& reason);

  const DomainId& domain() const { return group_.domain; }
  const Upstream* upstream() const { return use_ ? &use_->upstream() : nullptr; }
  std::size_t size() const { return in_memory_ + disk_only_; }
  bool unsettled() const { return !window_.empty() || disk_only_ > 0; }
  bool cut_off() const { return cut_off_.has_value(); }
  bool flowing() const { return size() > 0 && !cut_off(); }
  // Something is still owed to the master, the disk or a client.
  bool in_use() const;
  Instant used_at() const { return tidied_at_; }
  void report(OutboxStatus& backlog) const;  // Adds its part.
  // Writers are a little ahead of a link that keeps up, and should be slowed.
  bool backpressured() const;
  // A call that is made now reaches the master behind that write.
  bool has_sent(std::uint64_t number) const;
  bool has_settled(std::uint64_t number) const { return number <= retired_through_; }

  // Whether a later write with that WaitingIndex::order_key has to follow in this stream.
  bool holds(const WaitingIndex::Key& topic);
  bool holds_topics() const { return released_through_ < last_number_; }
  bool holds_unknown_topics() const { return released_through_ < unindexed_through_; }

  // No stream has the id 0; its rows lead from the old names of renamed streams to the new.
  static std::string key_prefix(std::uint64_t id) { return numbered("o", id); }
  // Visits rows while `visit` returns true. Those that are damaged are logged and erased.
  static void scan_rows(ForwardContext& node, const KeyRange& range, const Visitor& visit);

 private:
  enum class Fate : std::uint8_t {
    waits,
    dropped,    // It counts as confirmed, and only keeps its place until the window is tidied.
    withdrawn,  // Dropped too, but the master has to be told: see kWithdrawn.
  };
  struct Pending {
    Slice writes;
    std::weak_ptr<ReplySink> client;  // Empty once it has been told `queued`.
    bool awaited = false;
    Instant entered;
    SendWindow::Departure departure;
    std::uint64_t row_start = 0;  // The first number of its row, if it is stored.
    bool confirmed = false;
    Fate fate = Fate::waits;

    bool waiting() const { return !confirmed && fate == Fate::waits; }
  };

  void confirmed(std::uint64_t number, std::uint64_t count, const WriteResult& result,
                 const CommitInfoPtr& commit_info) override;
  void broken(const std::string& reason) override;
  void drained() override { send(); }
  void expired_at_link() override { ++expired_; }
  Slice in_flight(std::uint64_t number) const override {
    return number <= sent_through_ ? window_.unconfirmed_from(number) : Slice{};
  }
  void upstream_changed() override;
  void offer_dirty(Interest& interest) const override;

  std::uint64_t stream_for_run(std::uint64_t run) const;
  void after_commit(std::function<void()> action);
  void hold(Pending pending);
  void count_in(const Slice& writes);
  void count_out(const Slice& writes);
  void tell(const Pending& pending, const WriteResult& result, const CommitInfo& commit_info);
  void refused(const Slice& writes, const Error& error, bool told);
  void answer(const Pending& pending, Reply reply) const;
  void retire();
  void tidy();
  void pop_settled();
  void release_settled();
  void answer_queued(const Pending& pending) const;
  void index_window();
  void index_topics(const Slice& writes);
  std::uint64_t run_start() const;

  // In outbox_circuits.cpp.
  void connect();
  void disconnect();
  bool is_worth_probing() const;
  void retry_later();
  CircuitOptions circuit_options() const;
  void answer_master(const MarkQuestion& question);
  void rename();
  void hold_circuits_until_synced();
  void cut(const std::string& reason);
  bool is_new_problem(const std::string& problem);
  void send();
  bool may_send() const;
  void send_part(std::size_t index);

  // In outbox_rows.cpp.
  void load();
  void load_row(Slice row);
  std::uint64_t present_name(std::uint64_t stream) const;
  void watch_timeout();
  void store_alone(Pending pending);
  void store(Pending& pending);
  void part_latest_from(std::size_t first);
  void unstore(std::uint64_t number);
  void clear_settled_rows();
  Instant entered_of(const Slice& row) const;
  static std::size_t payload_bytes(const Slice& writes);

  // In outbox_drops.cpp.
  void replace_earlier(const Slice& write);
  bool may_replace(std::uint64_t earlier, std::uint64_t later) const;
  void interrupt_round();
  bool drop_if_stale(std::size_t index);
  void watch_expiry(const Pending& pending);
  void drop_expired();
  void expire(std::size_t index);
  void drop(std::size_t index);
  void count_replaced();
  void remove_dropped();

  std::string key(std::uint64_t number) const { return numbered(key_prefix(id_), number); }

  ForwardContext& node_;
  Journal& journal_;
  StreamGroup& group_;
  std::uint64_t id_;
  Lane lane_;
  std::uint64_t stream_;  // Of this run.
  // The wall time of the node's start, for a stream that was recovered then.
  const std::int64_t started_wall_ = node_.loop.wall_millis();

  WriteWindow<Pending> window_;
  std::size_t in_memory_ = 0;  // Without those that are dropped or withdrawn.
  std::size_t bytes_ = 0;
  std::size_t disk_only_ = 0;
  std::size_t disk_only_payload_ = 0;
  std::uint64_t last_number_;
  std::uint64_t last_held_ = 0;       // The last number that has been in the window.
  std::uint64_t stored_through_ = 0;  // All unconfirmed up to here are in the journal.
  std::uint64_t retired_through_ = 0;
  std::uint64_t cleared_through_ = 0;
  std::uint64_t refused_through_ = 0;  // The master is yet to hear that this refusal has arrived.
  std::size_t unsynced_ = 0;           // Refusals and new names, which no new circuit may go past.

  Instant tidied_at_;
  std::size_t commits_awaited_ = 0;

  // A topic is released only by the master's word, and once its rows are cleared and its dirty
  // reads gone: then no late copy, restart or slow subscriber can put one of its writes behind a
  // later one in another lane.
  WaitingIndex topics_;
  std::uint64_t indexed_through_ = 0;    // Writes in memory alone are indexed on demand.
  std::uint64_t unindexed_through_ = 0;  // The last for which there was no room.
  std::uint64_t answered_through_ = 0;   // Retired on the master's word.
  std::uint64_t released_through_;

  WaitingIndex latest_;  // Of the stored publishes that may be replaced. Each has a row of its own.
  std::uint64_t round_end_ = 0;
  bool round_was_lost_ = false;  // None has been finished since.
  std::size_t dropped_bytes_ = 0;
  std::int64_t expired_ = 0;
  std::int64_t replaced_ = 0;
  Instant next_sweep_;

  DirtyWrites dirty_{node_, group_.domain.name, [this] { tidy_timer_.last(); }};
  Stamps stamps_{run_start()};

  std::optional<Upstream::Use> use_;
  std::unique_ptr<Circuit> circuit_;
  std::uint64_t circuit_stream_ = 0;
  std::uint64_t sent_through_ = 0;   // On this circuit.
  std::uint64_t sent_before_;        // On earlier ones.
  std::uint64_t last_part_ = 0;      // The first number of what the circuit was last given.
  bool one_hop_ = false;             // It is known to end at the next node.
  std::deque<Fingerprint> vouched_;  // The last few that masters have asked about.
  SendWindow send_window_;
  bool circuit_broken_ = false;
  bool probing_ = false;  // After a break only the first write is sent, until one is confirmed.
  bool sending_ = false;
  std::optional<Instant> cut_off_;  // Since when.
  std::string problem_;
  Millis retry_delay_{0};
  Instant connected_at_;
  Instant next_probe_;
  Timer retry_timer_{node_.loop, [this] { connect(); }};
  Timer timeout_timer_{node_.loop, [this] { watch_timeout(); }};
  Timer expiry_timer_{node_.loop, [this] { drop_expired(); }};
  Timer tidy_timer_{node_.loop, [this] { tidy(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
