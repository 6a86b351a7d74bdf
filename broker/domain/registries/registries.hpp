#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "broker/domain/leasing/node_report.hpp"
#include "broker/domain/registries/search.hpp"

namespace blaster::work {

// A domain's registries. The calls that return a reply throw Damaged before they change anything.
class Registries {
 public:
  explicit Registries(const DomainContext& context);

  // With `only_missing`, leaves alone the ids that are in the set already.
  Reply register_ids(const Command& command, bool only_missing);
  Reply unregister_ids(const Request& request);
  Fault remove(const Request& request);
  Reply list(const Command& command) const;
  void query(const Request& request, Responder respond);

  // Removes the ephemeral ids of connections that are gone.
  void release(const LeaseOwnerRange& owners);
  std::vector<EphemeralOwner> ephemeral_owners(std::uint64_t incarnation) const;
  // The incarnations whose connections have had ephemeral ids.
  std::set<std::uint64_t> incarnations() const;

  std::size_t ids() const { return static_cast<std::size_t>(memberships_); }
  bool unused() const { return memberships_ == 0 && terms_.empty() && queries_.empty(); }

 private:
  class Edit;
  struct Query {
    std::unique_ptr<Search> search;
    Responder respond;
    Instant started{};
  };

  std::uint64_t term_of(const LeaseOwner& owner);
  void release_turn();
  bool release_some(const LeaseOwner& owner);
  void query_turn();
  void advance(Query query);

  const DomainContext& context_;
  RegistryKeys keys_;
  std::int64_t memberships_ = 0;
  std::map<LeaseOwner, std::uint64_t> terms_;
  std::set<LeaseOwner> releasing_;
  std::deque<Query> queries_;
  Timer release_timer_{context_.loop, [this] { release_turn(); }};
  Timer query_timer_{context_.loop, [this] { query_turn(); }};
};

}  // namespace blaster::work
