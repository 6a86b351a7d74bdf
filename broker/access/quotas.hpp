#pragma once

#include "broker/access/allowance.hpp"
#include "broker/access/policy.hpp"
#include "broker/base/string_map.hpp"

namespace blaster {

// However low the node's own limits are set, one user or address leaves most of them to others.
constexpr std::size_t kLargestShare = 4;

// Keeps one user, or one address, from crowding out the others.
//
// By default, quotas hold for each user with a token and for each address of visitors. Settings
// that name a user or a network extend them to anyone but nodes and admins.
class Quotas {
 public:
  // The last two change in place with a reload, which holds for a usage from its next login.
  Quotas(Loop& loop, const Config& config, const Policy& policy)
      : loop_{loop}, config_{config}, policy_{policy} {}

  AllowancePtr allowance_for(Actor actor, const std::string& address);

 private:
  Quota fair(Quota quota) const;
  std::shared_ptr<QuotaUsage> usage(const std::string& owner, std::string_view setting,
                                    const Quota& limit);
  void sweep();

  Loop& loop_;
  const Config& config_;
  const Policy& policy_;
  StringMap<std::shared_ptr<QuotaUsage>> usages_;  // By owner.
  Timer sweep_timer_{loop_, [this] { sweep(); }};
};

}  // namespace blaster
