#pragma once

#include <map>
#include <set>
#include <tuple>

#include "broker/session/work/proxy_context.hpp"

namespace blaster::work {

// Keeps masters up to date on this node's connections: that the node is alive, which connections
// have ended, how many workers each queue has, and which ephemeral ids ought to exist. Every
// keep-alive's answer is compared with the truth, so lost or overtaken reports do no lasting harm.
class KeepAlives {
 public:
  explicit KeepAlives(const QueueProxyContext& context) : context_{context} {}

  // Between these two, the connection may hold things in the domain.
  void attach(const std::string& domain, const Caller& caller);
  void detach(const std::string& domain, std::uint64_t connection);
  // The connection has ended, but stays attached.
  void interrupt(const std::string& domain, const Caller& caller);
  bool draining() const { return context_.draining; }

  // For an attached connection. `done` is called when the masters have been told, or cannot be.
  void count_workers(const std::string& domain, const Names& queues, std::int64_t step,
                     Responder done);

  // The master has accepted the `register` of an attached connection's ephemeral ids.
  void remember(const Request& request, const EphemeralOwner& ephemeral_owner);
  // After this `register`, `unregister` or `delete`, its ids are not the connection's to restore.
  void forget(const Request& request, std::uint64_t connection);
  std::size_t remembered(const std::string& domain, std::uint64_t connection) const {
    return domains_.at(domain).owners.at(connection).ids.size();
  }

 private:
  struct Owner {
    Caller caller;
    // By registry, id and set.
    std::map<std::tuple<std::string, std::string, std::string>, std::optional<Scalar>> ids;
    std::uint64_t term = 0;
    std::uint64_t since_round = 0;  // Earlier keep-alives cannot know of `term`.
    bool lost = false;              // The master may lack some of `ids`.
  };
  struct Partition {
    std::uint64_t generation = 0;
    std::set<std::uint64_t> closed;  // Still to be reported, as are the workers of `recount`.
    std::set<std::string> recount;
    bool idle = false;         // As the master last said.
    std::uint64_t digest = 0;  // Of that answer.
    int unchanged = 0;         // The answers in a row that have had the same.
    bool polling = false;      // A keep-alive waits there.
    Lifetime lifetime;

    bool up_to_date() const { return closed.empty() && recount.empty(); }
  };
  struct Domain {
    std::map<std::uint64_t, Owner> owners;
    std::map<std::string, std::int64_t> workers;
    std::map<std::uint32_t, Partition> partitions;
  };

  Owner* find_owner(const std::string& domain, std::uint64_t connection) {
    auto* known = find_or_null(domains_, domain);
    return known == nullptr ? nullptr : find_or_null(known->owners, connection);
  }

  Millis interval() const;
  void keep_alive();
  void keep_alive_at(const DomainId& master, Domain& domain);
  void compare(const DomainId& master, std::uint64_t round, const KeepAliveReply& master_view);
  void observe(Owner& owner, std::uint64_t term);
  void repair();
  void send_report(const DomainId& master, const NodeReport& report);
  void retry_if_lost(const DomainId& master, const NodeReport& report, const Reply& reply);
  void restore(const std::string& domain, Owner& owner);
  void restored(Owner& owner, const std::vector<Reply>& replies) const;

  const QueueProxyContext& context_;
  std::map<std::string, Domain> domains_;
  std::uint64_t round_ = 0;
  Timer keep_alive_{context_.loop, [this] { keep_alive(); }};
  Timer repair_{context_.loop, [this] { repair(); }};
  Lifetime lifetime_;
};

// The domains in which a connection may hold things, and by what right. What it holds there is
// given up when this goes, unless the node is stopping: its client then has the masters' grace in
// which to come back.
struct Attachments {
  Attachments(KeepAlives& reporter, std::uint64_t number)
      : keep_alives{reporter}, connection{number} {}
  ~Attachments();
  Attachments(const Attachments&) = delete;
  Attachments& operator=(const Attachments&) = delete;

  KeepAlives& keep_alives;
  std::uint64_t connection;
  std::map<std::string, Right> rights;
};

}  // namespace blaster::work
