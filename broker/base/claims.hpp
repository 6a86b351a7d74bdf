#pragma once

#include <cstdint>
#include <memory>

#include "client/wire/types.hpp"

namespace blaster {

// What a verified token adds to its user's name.
struct Claims {
  Names read;  // As in the settings.
  Names write;
  std::int64_t expires = 0;  // Milliseconds on the wall clock.
  std::uint64_t signer = 0;  // Stands for the key and the checks that it passed, in this process.

  bool operator==(const Claims&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "read", self.read);
    visit(2, "write", self.write);
    visit(3, "expires", self.expires);
  }
};

using ClaimsPtr = std::shared_ptr<const Claims>;  // Null for a login without a token.

}  // namespace blaster
