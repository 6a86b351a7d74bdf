#pragma once

#include "broker/forward/outbox.hpp"
#include "broker/session/common/session_context.hpp"

namespace blaster {

// One connection's `publish`, `send` and `enqueue`: it checks the rights and finds the route once
// for a slice, and puts that into its domain here or into the outbox.
class Publisher {
 public:
  Publisher(SessionContext& node, const Caller& caller, const std::shared_ptr<ReplySink>& client)
      : node_{node}, caller_{caller}, client_{client} {}

  // One that it has used lately, if that fits.
  Result<EnvelopePtr> envelope_for(const Write& write);
  // Takes writes off the front, and answers them now or later. Under backpressure it takes only
  // one, or many connections that are each a block ahead would overrun what is meant to slow them.
  void write(Slice& writes);
  // The last write went where writers are ahead of the disk or the link.
  bool backpressured() const;
  void forget_routes() { routes_.clear(); }  // The caller's rights have changed.

  enum class Stage { sent, settled };
  enum class Progress { reached, under_way, cut_off };
  // How far its earlier writes to the domain, or to any, have come.
  Progress progress(const std::optional<std::string>& domain, Stage stage) const;

 private:
  // What has been worked out for an envelope.
  struct Route {
    EnvelopePtr plain;  // As the request gave it.
    EnvelopePtr routed;
    const Upstream* upstream = nullptr;
    std::uint64_t generation = 0;
    Destination* destination = nullptr;  // Null for a domain here.
    bool dirty = false;
    NameFilter writable;
  };
  struct Forwarded {
    OutboxStream::Ref stream;
    std::uint64_t number = 0;
  };

  std::uint32_t choose_partition(const Message& write);
  Result<const Route*> route_for(const EnvelopePtr& plain, std::uint32_t partition,
                                 Upstream& upstream);
  void write_routed(Slice part, const Route& route);
  Fault write_here(Slice& writes);
  Fault forward(Slice& writes, const Route& route);
  void count(const Slice& taken);

  SessionContext& node_;
  const Caller& caller_;
  std::weak_ptr<ReplySink> client_;
  std::vector<Route> routes_;  // The last few, oldest first.
  OutboxStream::Ref last_stream_;
  std::vector<Forwarded> forwarded_;  // Its last write in each stream that has not settled it.
  std::size_t uncommitted_ = 0;       // Slices for domains here that wait for the disk.
  Lifetime lifetime_;
};

}  // namespace blaster
