#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/wire/error.hpp"

namespace blaster {

// A key that tokens are signed with. It serves one algorithm, so a token cannot choose to have a
// public key taken for a secret.
struct TokenKey {
  static Result<TokenKey> of_secret(std::string_view secret);
  // Public keys or certificates in PEM, or a JWKS. The errors lack the file's name.
  static Result<std::vector<TokenKey>> parse(std::string_view text);

  std::string algorithm;
  std::string id;  // `kid`, if it has one.
  std::size_t fingerprint = 0;
  std::function<bool(std::string_view token)> has_signed;
};

std::optional<std::string> from_base64url(std::string_view text);

}  // namespace blaster
