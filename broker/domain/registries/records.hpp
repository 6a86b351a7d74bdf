#pragma once

// The records of a domain's registries, which are not held in memory. This is the store's format.
//
//   '0' registry                          its numbers of sets and ids
//   '1' registry NUL set                  its number of members
//   '2' registry NUL set NUL id           a RegistryMember
//   '3' registry NUL id NUL set           the same membership, by id
//   '4' incarnation connection            a connection's EphemeralOwner::term
//   '5' incarnation connection registry NUL set NUL id      its ephemeral memberships

#include <string>
#include <string_view>

#include "broker/base/command.hpp"
#include "broker/domain/leasing/lease_owner.hpp"

namespace blaster::work {

struct RegistryMember {
  std::optional<Scalar> value;
  LeaseOwner owner;

  static void fields(auto& self, auto&& visit) {
    visit(1, "value", self.value);
    visit(2, "incarnation", self.owner.incarnation);
    visit(3, "connection", self.owner.connection);
  }
};

struct SetMembership {
  std::string_view registry;
  std::string_view set;
  std::string_view id;
};

class RegistryKeys {
 public:
  explicit RegistryKeys(std::string prefix) : prefix_{std::move(prefix)} {}

  std::string totals(std::string_view registry) const { return (prefix_ + '0').append(registry); }
  std::string set_size(std::string_view registry, std::string_view set) const {
    return within('1', registry).append(set);
  }
  // What the keys of a set's members, or of all of a registry's ids, start with.
  std::string members(std::string_view registry, std::string_view set) const {
    return within('2', registry).append(set) + '\0';
  }
  std::string ids(std::string_view registry) const { return within('3', registry); }
  std::string sets_of(std::string_view registry, std::string_view id) const {
    return ids(registry).append(id) + '\0';
  }
  std::string member(const SetMembership& m) const {
    return members(m.registry, m.set).append(m.id);
  }
  std::string by_id(const SetMembership& m) const {
    return sets_of(m.registry, m.id).append(m.set);
  }
  std::vector<KeyRange> contents(std::string_view registry) const {
    return {starting_with(within('1', registry)), starting_with(within('2', registry)),
            starting_with(within('3', registry))};
  }

  std::string ephemeral_owners() const { return prefix_ + '4'; }
  std::string ephemeral_owner(const LeaseOwner& owner) const {
    return of(ephemeral_owners(), owner);
  }
  std::string held_by(const LeaseOwner& owner) const { return of(prefix_ + '5', owner); }
  std::string held(const LeaseOwner& owner, const SetMembership& m) const {
    return held_by(owner) + member(m).substr(prefix_.size() + 1);
  }

 private:
  std::string within(char section, std::string_view registry) const {
    return (prefix_ + section).append(registry) + '\0';
  }
  static std::string of(std::string_view section, const LeaseOwner& owner) {
    return numbered(numbered(section, owner.incarnation), owner.connection);
  }

  std::string prefix_;
};

}  // namespace blaster::work
