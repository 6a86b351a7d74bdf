#pragma once

#include "broker/forward/outbox.hpp"

namespace blaster {

// One connection's `publish`, `send` and `enqueue`: it checks them, and puts each into its domain
// here or into the outbox. A run of like requests is checked and routed once.
class Publisher {
 public:
  Publisher(NodeContext& node, std::string user, const std::shared_ptr<ReplySink>& writer)
      : node_{node}, user_{std::move(user)}, writer_{writer} {}

  // Answers through the writer, now or later.
  void write(Request& request) { conclude(request, try_write(request)); }
  // Writes `first`, then the burst's items until it is backpressured(). Returns how many of those
  // it took.
  std::size_t write(Request& first, const Burst& burst);
  // The same for the items from `next` on, one by one. Returns the first that it did not take.
  std::size_t write_each(Request& like, const Burst& burst, std::size_t next);

  // The last write went where writers are ahead of the disk or the link.
  bool backpressured() const;

  enum class Stage { sent, settled };
  enum class Progress { reached, under_way, cut_off };
  // How far its earlier writes to the domain, or to any, have come.
  Progress progress(const std::optional<std::string>& domain, Stage stage) const;

 private:
  // What has been worked out for the last request.
  struct RouteCache {
    EnvelopePtr plain;  // As the request gave it.
    std::string to;     // As written.
    EnvelopePtr routed;
    const Upstream* upstream = nullptr;
    std::uint64_t generation = 0;
    OutboxStream* stream = nullptr;
    bool dirty = false;
  };
  struct Forwarded {
    const OutboxStream* stream = nullptr;
    std::uint64_t number = 0;
  };

  bool conclude(const Request& request, Fault fault);
  bool fits_route_cache(const Request& first, const Burst& burst) const;
  std::size_t write_down_route_cache(Request& first, const Burst& burst);
  Fault try_write(Request& request);
  bool fits_route_cache(const Request& request, std::uint32_t partition) const;
  Fault open_route_cache(const Request& request, std::uint32_t partition);
  Fault route_route_cache(Upstream& upstream);
  std::uint32_t choose_partition(const Request& request);
  Fault write_here(std::shared_ptr<Message> message, Request& request);
  Fault forward(std::shared_ptr<Message> message, Request& request);

  NodeContext& node_;
  std::string user_;
  std::weak_ptr<ReplySink> writer_;
  RouteCache route_cache_;
  std::vector<Forwarded> forwarded_;  // Its last write in each stream that has not settled it.
  std::size_t uncommitted_ = 0;       // Writes to domains here that wait for the disk.
  Lifetime lifetime_;
};

}  // namespace blaster
