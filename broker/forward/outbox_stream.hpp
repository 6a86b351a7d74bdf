#pragma once

#include <deque>

#include "broker/forward/circuit.hpp"
#include "broker/forward/send_window.hpp"
#include "broker/routing/upstreams.hpp"
#include "broker/subscribe/interests.hpp"

namespace blaster {

// The client that made a write.
class ReplySink {
 public:
  virtual ~ReplySink() = default;
  virtual void answer(Reply&& reply) = 0;
};

struct PendingReply {
  std::weak_ptr<ReplySink> writer;
  std::string id;  // Empty: it wants to hear only of a refusal.
};

// The writes that entered at this node for one destination and that the master has yet to confirm.
//
// While confirmations come promptly they are only in memory, and their clients wait. When the
// upstream is down or slow, all of them go to disk and the clients are told `queued`. The oldest
// are always in memory; a long backlog's tail is on disk alone.
//
// Invariant: a number is never used twice, even for a write that a crash took, because it starts
// with the count of the store's starts. So an older run's writes also go first.
class OutboxStream final : Circuit::Listener, Upstream::User, Interests::DirtySource {
 public:
  // `by_content`: its writes were routed by a rule on their content, not by their domain.
  OutboxStream(NodeContext& node, std::uint64_t id, DomainId domain, bool by_content,
               std::size_t& node_bytes);
  ~OutboxStream() override;

  // Takes up the stored writes of an earlier run.
  void recover(std::size_t count);
  // Refuses a write that would have to go to a disk that is full.
  Fault check_capacity() const;
  // Gives the write its write id, and returns its number.
  std::uint64_t add(std::shared_ptr<Message> write, PendingReply reply);
  void store_all();
  void reroute();

  const DomainId& domain() const { return domain_; }
  const Upstream* upstream() const { return use_ ? &use_->upstream() : nullptr; }
  std::size_t size() const { return window_.size() + disk_only_; }
  bool cut_off() const { return cut_off_.has_value(); }
  // Writers are a little ahead of a link that keeps up, and should be slowed.
  bool backpressured() const;
  bool has_sent(std::uint64_t number) const;
  bool has_settled(std::uint64_t number) const;

  static std::string key_prefix(std::uint64_t id) { return numbered("o", id); }

 private:
  struct Pending {
    std::shared_ptr<Message> write;
    PendingReply reply;
    Instant entered;
    Instant sent;
    bool confirmed = false;

    std::uint64_t number() const { return write->write_id.number; }
  };
  using Window = std::deque<Pending>;

  void confirmed(std::uint64_t number, const WriteResult& outcome,
                 const CommitInfoPtr& commit_info) override;
  void broken(const std::string& reason) override;
  void drained() override { send(); }
  MessagePtr in_flight(std::uint64_t number) const override;
  void upstream_changed() override;
  void offer_dirty(Interest& interest) const override;

  void connect();
  void disconnect();
  void cut(const std::string& reason);
  void send();
  void hold(std::shared_ptr<Message> write, PendingReply reply);
  void tell(Pending& pending, WriteResult outcome, const CommitInfo& commit_info);
  void refused(const Pending& pending, const Error& error, bool told);
  void retire();
  void tidy();
  void load();
  void watch_timeout();
  void store(const Message& write);
  void answer_queued(const PendingReply& reply, const Message& write) const;
  std::uint64_t run_start() const;
  std::size_t index_of(std::uint64_t number) const;
  std::string key(std::uint64_t number) const { return numbered(key_prefix(id_), number); }

  NodeContext& node_;
  Journal& journal_;
  std::uint64_t id_;
  DomainId domain_;
  bool by_content_;

  Window window_;
  std::size_t bytes_ = 0;
  std::size_t& node_bytes_;
  std::size_t disk_only_ = 0;
  std::uint64_t last_number_;
  std::uint64_t last_held_ = 0;       // The last number that has been in the window.
  std::uint64_t stored_through_ = 0;  // All unconfirmed up to here are in the journal.
  std::uint64_t retired_through_ = 0;
  std::uint64_t cleared_through_ = 0;
  std::uint64_t refused_through_ = 0;  // The master is yet to hear that this refusal has arrived.
  std::size_t unsynced_refusals_ = 0;  // No new circuit may go past these.

  std::optional<Upstream::Use> use_;
  std::unique_ptr<Circuit> circuit_;
  std::size_t sent_ = 0;  // Of the window, on this circuit.
  SendWindow send_window_;
  bool circuit_broken_ = false;
  bool probing_ = false;  // After a break only the first write is sent, until one is confirmed.
  bool sending_ = false;
  std::optional<Instant> cut_off_;  // Since when.
  std::string problem_;
  Millis retry_delay_{0};
  Timer retry_timer_;
  Timer timeout_timer_;
  Timer tidy_timer_;
  Lifetime lifetime_;
};

}  // namespace blaster
