#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "broker/access/token_key.hpp"
#include "broker/base/claims.hpp"
#include "config/config.hpp"

namespace blaster {

// Verifies the JSON Web Tokens that a site has signed for its users. Immutable.
class Tokens {
 public:
  struct Verified {
    std::string user;
    ClaimsPtr claims;
  };

  static Result<Tokens> load(const JwtSettings& settings);
  // Whether a password has the form of a token.
  static bool resembles(std::string_view text);

  // The error is `unauthenticated`, and tells of the claims only if the signature is good.
  Result<Verified> verify(std::string_view token, std::int64_t wall_millis) const;
  // Whether claims that passed under other settings would have passed under these.
  bool trusts(const Claims& claims) const;

 private:
  Result<const TokenKey*> signer_of(std::string_view token) const;
  std::uint64_t mark_of(const TokenKey& key) const;

  std::vector<TokenKey> keys_;
  std::string issuer_;
  std::string audience_;
};

}  // namespace blaster
