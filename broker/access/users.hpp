#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "client/wire/error.hpp"

namespace blaster {

// The users' file: `user:hash` lines, as `htpasswd -B` and `blaster passwd` write them. Immutable,
// so any thread may use it.
class Users {
 public:
  // `source` names the file in errors, which never quote a hash.
  static Result<Users> parse(std::string_view text, const std::string& source);
  static Result<Users> load(const std::string& path);

  // Slow by design: call it off the event loop. An unknown user takes as long as a known one.
  bool verify(std::string_view user, std::string_view password) const;

  // Empty for an unknown user. It changes with the password, so a remembered login can be tied to
  // it.
  std::string_view hash_of(std::string_view user) const;

  std::set<std::string, std::less<>> names() const;

 private:
  std::map<std::string, std::string, std::less<>> hashes_;
};

}  // namespace blaster
