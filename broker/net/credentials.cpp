#include "broker/net/credentials.hpp"

namespace blaster {

Result<Credentials> Credentials::load(const Config& config) {
  auto tls = TlsContext::load(config.tls);
  if (!tls) return tls.error();
  if (config.security.htpasswd.empty()) return Credentials{nullptr, *tls};
  auto users = Users::load(config.security.htpasswd);
  if (!users) return users.error();
  return Credentials{std::make_shared<const Users>(std::move(*users)), *tls};
}

Policy Credentials::policy(const Config& config) const {
  return {config.security, users ? users->names() : std::set<std::string, std::less<>>{}};
}

}  // namespace blaster
