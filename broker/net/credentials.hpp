#pragma once

#include <memory>

#include "broker/access/policy.hpp"
#include "broker/access/users.hpp"
#include "broker/net/tls.hpp"

namespace blaster {

// The files that the settings name, loaded.
struct Credentials {
  static Result<Credentials> load(const Config& config);
  Policy policy(const Config& config) const;

  std::shared_ptr<const Users> users;  // Null without `security/htpasswd`.
  std::shared_ptr<const TlsContext> tls;
};

}  // namespace blaster
