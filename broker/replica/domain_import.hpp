#pragma once

// How domains come into a group and leave it.
//
// A member that was a domain's master by itself has records that the others lack. It takes the
// lead and sends them through the log before the group serves. So a group is founded empty, and a
// master that becomes a group is a case of adding a domain.

#include <string>

#include "broker/replica/member.hpp"

namespace blaster::replica {

// Brings the member's DomainDiff up to date with its store and its settings.
void update_domain_diff(Member& member);

// Some member has records of its own for that domain.
bool is_held(const Member& leader, const std::string& prefix);

// The leader's next step.
struct DomainImport {
  enum class Step {
    none,
    import,   // Its own records of `prefix`.
    release,  // The claim on `prefix`.
    pass,     // The lead, to `source`.
  };
  Step step = Step::none;
  std::string prefix;
  std::string source;
  std::string obstacle;  // Why the group must not serve meanwhile, if it must not.
};

DomainImport plan_domain_import(const Member& leader);

}  // namespace blaster::replica
