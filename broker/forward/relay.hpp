#pragma once

#include "broker/forward/circuit.hpp"
#include "broker/forward/write_window.hpp"
#include "broker/forward/writes.hpp"
#include "broker/link/pieces.hpp"

namespace blaster {

class CircuitServer;

// A circuit as it passes through this node, or ends here: it checks each write, adds the node to
// its route, and sends it on by this node's own rules.
//
// Invariant: it makes a write a dirty read only once all that its sender has sent before, in other
// circuits, is settled. So it never shows a write that may have been committed already, and none
// ahead of an earlier one that it has not seen.
class Relay final : Circuit::Listener, Upstream::User, Interests::DirtySource {
 public:
  Relay(ForwardContext& node, CircuitServer& server, std::uint64_t id, CircuitOptions options)
      : DirtySource{*node.interests},
        node_{node},
        server_{server},
        id_{id},
        options_{std::move(options)},
        held_through_{options_.continues ? std::max<std::uint64_t>(options_.sent_before, 1) : 0} {}
  ~Relay() override;

  void set_stamp(Stamp stamp) { stamp_ = stamp; }  // Of the writes that follow.
  void write(Slice writes, bool awaited);
  void forget_before(std::uint64_t number);
  void reloaded();

  std::uint64_t stream() const { return options_.stream; }
  // How many of these entries the peer still holds, having had no answer.
  std::uint32_t awaits(const Slice& entries) const {
    const auto writes = broken_ ? Slice{} : in_flight(entries.write_id.number);
    // The log may have an earlier copy. That cannot be echoed from one that has been withdrawn, or
    // given another time on its second way.
    const bool same = !writes.empty() && writes.envelope->op != kWithdrawn;
    return same && writes.time == entries.time ? writes.count : 0;
  }

 private:
  struct Passing {
    Slice writes;
    ParcelPtr parcel;    // If they were slow to come; see Parcel::awaited.
    bool dirty = false;  // They are to be delivered here.
    bool awaited = false;
    bool confirmed = false;
  };
  struct Onward {
    Onward(Upstream& upstream, User& user) : use{upstream, user} {}
    Upstream::Use use;
    std::unique_ptr<Circuit> circuit;
  };
  // What has been worked out for the last envelope.
  struct RouteCache {
    EnvelopePtr from;
    Upstream* upstream = nullptr;
    std::uint64_t generation = 0;
    EnvelopePtr to;
    Fault refusal;
    bool dirty = false;
    bool plain = false;  // They are publishes, and dirty reads are off.
    NameFilter writable;
  };

  void confirmed(std::uint64_t number, std::uint64_t count, const WriteResult& result,
                 const CommitInfoPtr& commit_info) override;
  void broken(const std::string& reason) override;
  Slice in_flight(std::uint64_t number) const override { return passing_.unconfirmed_from(number); }
  void upstream_changed() override;
  void offer_dirty(Interest& interest) const override;

  void pass_on(Slice writes, Upstream& upstream, bool awaited);
  void send_on(Slice writes, Upstream& upstream, bool awaited);
  void refuse(const Slice& writes, const Error& reason, bool awaited);
  void plan(const EnvelopePtr& from, Upstream& upstream);
  Circuit* circuit_over(Upstream& upstream);
  void pop_confirmed();
  void for_each_dirty(auto&& visit) const {
    for (const auto& passing : passing_) {
      if (passing.dirty) visit(passing.writes);
    }
  }

  ForwardContext& node_;
  CircuitServer& server_;
  std::uint64_t id_;
  CircuitOptions options_;
  // Unless it is 0, dirty reads wait until this write or a later one is confirmed.
  std::uint64_t held_through_;
  std::uint64_t last_plain_ = 0;  // It passed while dirty reads were off here.
  Stamp stamp_ = 0;
  bool broken_ = false;
  bool has_refused_ = false;
  std::uint64_t last_number_ = 0;
  RouteCache route_cache_;
  WriteWindow<Passing> passing_;
  std::list<Onward> onward_;
};

}  // namespace blaster
