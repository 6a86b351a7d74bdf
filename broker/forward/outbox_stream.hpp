#pragma once

#include "broker/forward/circuit.hpp"
#include "broker/forward/send_window.hpp"
#include "broker/forward/write_window.hpp"
#include "broker/forward/writes.hpp"

namespace blaster {

// The writes that entered at this node for one destination and that the master has yet to confirm.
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
// Invariant: numbers start with the count of the store's starts, so an older run's writes come
// first, and they are settled before a circuit is opened for the next stream.
class OutboxStream final : Circuit::Listener, Upstream::User, Interests::DirtySource {
 public:
  // `id` names its rows. `by_content`: its writes were routed by a rule on their content, not by
  // their domain.
  OutboxStream(ForwardContext& node, std::uint64_t id, DomainId domain, bool by_content,
               std::size_t& node_bytes);
  ~OutboxStream() override { node_bytes_ -= bytes_; }

  // Takes up the stored writes of an earlier run.
  void recover(std::uint64_t retired, std::size_t count);
  // Refuses a write that would have to go to a disk that is full.
  Fault check_capacity() const;
  // Numbers the writes, and returns the last number. Only those with an id are told of success.
  std::uint64_t add(Slice writes, std::weak_ptr<ReplySink> client);
  void store_all();
  void reroute();
  // Gives up all its writes, and returns their number. Those on their way may still arrive.
  std::size_t discard(const Error& reason);

  const DomainId& domain() const { return domain_; }
  const Upstream* upstream() const { return use_ ? &use_->upstream() : nullptr; }
  std::size_t size() const { return in_memory_ + disk_only_; }
  bool cut_off() const { return cut_off_.has_value(); }
  const std::string& problem() const { return problem_; }  // While it is cut off.
  // Writers are a little ahead of a link that keeps up, and should be slowed.
  bool backpressured() const;
  bool has_sent(std::uint64_t number) const {
    return has_settled(number) || number <= sent_through_;
  }
  bool has_settled(std::uint64_t number) const { return number <= retired_through_; }

  // No stream has the id 0; its rows lead from the old names of renamed streams to the new.
  static std::string key_prefix(std::uint64_t id) { return numbered("o", id); }

 private:
  struct Pending {
    Slice writes;
    std::weak_ptr<ReplySink> client;  // Empty once it has been told `queued`.
    bool awaited = false;
    Instant entered;
    Instant sent;
    bool confirmed = false;
  };

  void confirmed(std::uint64_t number, std::uint64_t count, const WriteResult& result,
                 const CommitInfoPtr& commit_info) override;
  void broken(const std::string& reason) override;
  void drained() override { send(); }
  Slice in_flight(std::uint64_t number) const override {
    return number <= sent_through_ ? window_.unconfirmed_from(number) : Slice{};
  }
  void upstream_changed() override;
  void offer_dirty(Interest& interest) const override;

  void connect();
  void disconnect();
  void rename();
  std::uint64_t present_name(std::uint64_t stream) const;
  std::uint64_t stream_for_run(std::uint64_t run) const;
  void hold_circuits_until_synced();
  void cut(const std::string& reason);
  void send();
  void hold(Pending pending);
  void tell(const Pending& pending, const WriteResult& result, const CommitInfo& commit_info);
  void refused(const Slice& writes, const Error& error, bool told);
  void answer(const Pending& pending, Reply reply) const;
  void retire();
  void tidy();
  void load();
  void watch_timeout();
  void store(const Slice& writes);
  void unstore(std::uint64_t number);
  void answer_queued(const Pending& pending) const;
  std::uint64_t run_start() const;

  std::string key(std::uint64_t number) const { return numbered(key_prefix(id_), number); }

  ForwardContext& node_;
  Journal& journal_;
  std::uint64_t id_;
  DomainId domain_;
  bool by_content_;
  std::uint64_t stream_;  // Of this run.

  WriteWindow<Pending> window_;
  std::size_t in_memory_ = 0;
  std::size_t bytes_ = 0;
  std::size_t& node_bytes_;
  std::size_t disk_only_ = 0;
  std::uint64_t last_number_;
  std::uint64_t last_held_ = 0;       // The last number that has been in the window.
  std::uint64_t stored_through_ = 0;  // All unconfirmed up to here are in the journal.
  std::uint64_t retired_through_ = 0;
  std::uint64_t cleared_through_ = 0;
  std::uint64_t refused_through_ = 0;  // The master is yet to hear that this refusal has arrived.
  std::size_t unsynced_ = 0;           // Refusals and new names, which no new circuit may go past.

  std::optional<Upstream::Use> use_;
  std::unique_ptr<Circuit> circuit_;
  std::uint64_t circuit_stream_ = 0;
  std::uint64_t sent_through_ = 0;  // On this circuit.
  std::uint64_t sent_before_;       // On earlier ones.
  SendWindow send_window_;
  bool circuit_broken_ = false;
  bool probing_ = false;  // After a break only the first write is sent, until one is confirmed.
  bool sending_ = false;
  std::optional<Instant> cut_off_;  // Since when.
  std::string problem_;
  Millis retry_delay_{0};
  Timer retry_timer_{node_.loop, [this] { connect(); }};
  Timer timeout_timer_{node_.loop, [this] { watch_timeout(); }};
  Timer tidy_timer_{node_.loop, [this] { tidy(); }};
  Lifetime lifetime_;
};

}  // namespace blaster
