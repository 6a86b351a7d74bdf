#pragma once

#include <memory>

#include "broker/access/policy.hpp"
#include "broker/access/tokens.hpp"
#include "broker/access/users.hpp"
#include "broker/net/tls.hpp"

namespace blaster {

// The files that the settings name, loaded.
struct Credentials {
  static Result<Credentials> load(const Config& config);
  Policy policy(const Config& config) const;

  std::shared_ptr<const Users> users;    // Null without `security/htpasswd`.
  std::shared_ptr<const Tokens> tokens;  // Null without a key for them.
  std::shared_ptr<const TlsContext> tls;
  std::shared_ptr<const TlsContext> etcd_tls;
  // etcd takes this node's certificate from `tls/ca`, and so would take a user's.
  bool authority_opens_etcd = false;
  Names notices;  // What the files show to be amiss in the settings.
};

}  // namespace blaster
