#pragma once

#include <map>
#include <set>
#include <tuple>

#include "broker/cluster/work/office.hpp"

namespace blaster::work {

// Keeps masters up to date on this node's connections: that the node is alive, which connections
// have ended, how many workers each queue has, and which ephemeral ids ought to exist. Every
// keep-alive's answer is compared with the truth, so lost or overtaken reports do no lasting harm.
class Masters {
 public:
  explicit Masters(const Office& office);

  // Between these two, the connection may hold things in the domain.
  void attach(const std::string& domain, const Caller& caller);
  void detach(const std::string& domain, std::uint64_t connection);

  // For an attached connection. `done` is called when the masters have been told, or cannot be.
  void count_workers(const std::string& domain, const Names& queues, std::int64_t step,
                     Responder done);

  // The master has accepted the `register` of an attached connection's ephemeral ids.
  void remember(const Request& request, const Tenancy& tenancy);
  // After this `register`, `unregister` or `delete`, its ids are not the connection's to put back.
  void forget(const Request& request, std::uint64_t connection);
  std::size_t remembered(const std::string& domain, std::uint64_t connection) const;

 private:
  struct Tenant {
    Caller caller;
    // By registry, id and set.
    std::map<std::tuple<std::string, std::string, std::string>, std::optional<Scalar>> ids;
    std::uint64_t term = 0;
    std::uint64_t since_round = 0;  // Earlier keep-alives cannot know of `term`.
    bool lost = false;              // The master may lack some of `ids`.
  };
  struct Partition {
    std::uint64_t acquaintance = 0;
    std::set<std::uint64_t> closed;  // Still to be reported, as are the workers of `recount`.
    std::set<std::string> recount;

    bool up_to_date() const { return closed.empty() && recount.empty(); }
  };
  struct Domain {
    std::map<std::uint64_t, Tenant> tenants;
    std::map<std::string, std::int64_t> workers;
    std::map<std::uint32_t, Partition> partitions;
  };

  Tenant* tenant(const std::string& domain, std::uint64_t connection);
  Millis interval() const;
  void keep_alive();
  void compare(const DomainId& master, std::uint64_t round, const Standing& standing);
  void observe(Tenant& tenant, std::uint64_t term);
  void mend();
  void report(const DomainId& master, Notice notice);
  void settle(const DomainId& master, const Notice& notice, const Reply& reply);
  void put_back(const std::string& domain, Tenant& tenant);
  void restored(Tenant& tenant, const std::vector<Reply>& replies) const;

  const Office& office_;
  std::map<std::string, Domain> domains_;
  std::uint64_t round_ = 0;
  Timer keep_alive_;
  Timer mend_;
  Lifetime lifetime_;
};

}  // namespace blaster::work
