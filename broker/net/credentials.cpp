#include "broker/net/credentials.hpp"

#include <fmt/core.h>

#include "config/text.hpp"

namespace blaster {
namespace {

Result<std::shared_ptr<const TlsContext>> load_etcd_tls(TlsSettings settings) {
  if (!settings.etcd_ca.empty()) settings.ca = settings.etcd_ca;
  if (!settings.etcd_cert.empty()) {
    settings.cert = settings.etcd_cert;
    settings.key = settings.etcd_key;
  }
  auto loaded = TlsContext::load(settings);
  if (loaded) return loaded;
  // The files of `tls/*` have been loaded already, so the fault is in one of the others.
  auto error = loaded.error();
  error.message.insert(std::string_view{"tls/"}.size(), "etcd/");
  return error;
}

Names notices_of_unknown_users(const SecuritySettings& security, const Topology& topology,
                               const Users& users) {
  Names notices;
  const auto check = [&](const std::string& user, const std::string& key) {
    if (!users.hash_of(user).empty()) return;
    notices.push_back(fmt::format("{}: '{}' is not in the users' file, so this gives no right; {}",
                                  key, user,
                                  text::contains(user, "*") ? "name each user in full"
                                                            : "correct the name, or add the user"));
  };
  for (const auto& [verb, rights] :
       {std::pair{"read", &security.read}, {"write", &security.write}}) {
    for (const auto& [user, domains] : *rights) {
      const bool needs_no_line = text::contains(user, "*") || security.jwt.enabled() ||
                                 (security.anonymous && user == kAnonymous);
      if (!needs_no_line) check(user, fmt::format("security/{}[{}]", verb, user));
    }
  }
  for (const auto& user : security.admins) check(user, "security/admins");
  for (const auto& user : security.nodes) {
    // The topology's nodes are the default, and need no login unless they dial in.
    const bool listed = std::ranges::find(topology, user, &ClusterNode::id) != topology.end();
    if (!listed && !text::contains(user, "*")) check(user, "security/nodes");
  }
  return notices;
}

}  // namespace

Result<Credentials> Credentials::load(const Config& config) {
  const auto tls = TlsContext::load(config.tls);
  if (!tls) return tls.error();
  const bool etcd_has_own = !config.tls.etcd_cert.empty() || !config.tls.etcd_ca.empty();
  const auto etcd_tls = etcd_has_own ? load_etcd_tls(config.tls) : tls;
  if (!etcd_tls) return etcd_tls.error();
  Credentials loaded{.tls = *tls, .etcd_tls = *etcd_tls};
  if (config.security.jwt.enabled()) {
    auto tokens = Tokens::load(config.security.jwt);
    if (!tokens) return tokens.error();
    loaded.tokens = std::make_shared<const Tokens>(std::move(*tokens));
  }
  if (config.security.htpasswd.empty()) return loaded;

  auto users = Users::load(config.security.htpasswd);
  if (!users) return users.error();
  loaded.notices = notices_of_unknown_users(config.security, config.topology, *users);
  loaded.users = std::make_shared<const Users>(std::move(*users));
  const auto is_https = [](const std::string& url) {
    return text::lower(url).starts_with("https:");
  };
  loaded.authority_opens_etcd = !config.tls.ca.empty() &&
                                std::ranges::any_of(config.etcd, is_https) &&
                                loaded.tls->vouches_for(*loaded.etcd_tls);
  if (loaded.authority_opens_etcd) {
    loaded.notices.emplace_back(
        "every certificate from tls/ca can write to etcd, so only nodes may log in with one; give "
        "etcd an authority of its own, and set tls/etcd/ca, tls/etcd/cert and tls/etcd/key");
  }
  return loaded;
}

Policy Credentials::policy(const Config& config) const {
  return {config.security, users ? users->names() : std::set<std::string, std::less<>>{}};
}

}  // namespace blaster
