#include "broker/access/users.hpp"

#include <crypt.h>
#include <fmt/core.h>
#include <openssl/crypto.h>
#include <re2/re2.h>

#include <algorithm>
#include <iterator>
#include <memory>

#include "config/file.hpp"
#include "config/limits.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

// bcrypt; yescrypt, SHA and MD5 crypt; and the original's DES crypt. The lengths tell a whole hash
// from a cut one, and from most clear passwords.
bool is_supported_hash(std::string_view hash) {
  static const RE2 kForms{R"(\$2[aby]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{53})"
                          R"(|\$(y\$[./A-Za-z0-9]+|5(\$rounds=\d+)?)\$[^$:\s]*\$[./A-Za-z0-9]{43})"
                          R"(|\$6(\$rounds=\d+)?\$[^$:\s]*\$[./A-Za-z0-9]{86})"
                          R"(|\$1\$[^$:\s]*\$[./A-Za-z0-9]{22})"
                          R"(|[./A-Za-z0-9]{13})"};
  return RE2::FullMatch(hash, kForms);
}

// xmlBlaster's third field lists the calls that a user may make or, after `!`, may not. Other
// programs keep a comment there.
bool restricts_calls(std::string_view field) {
  static const RE2 kCalls{R"((?i)^\s*!|(^|,)\s*(connect|disconnect|get|ping|erase|(un)?subscribe)"
                          R"(|(publish|update)(Arr|Oneway)?)\s*($|[,(:#]))"};
  return RE2::PartialMatch(field, kCalls);
}

bool hashes_to(std::string_view password, const std::string& hash) {
  const auto scratch = std::make_unique<crypt_data>();
  const char* computed =
      crypt_rn(std::string{password}.c_str(), hash.c_str(), scratch.get(), sizeof(crypt_data));
  return computed != nullptr && std::string_view{computed}.size() == hash.size() &&
         CRYPTO_memcmp(computed, hash.data(), hash.size()) == 0;
}

}  // namespace

Result<Users> Users::parse(std::string_view text, const std::string& source) {
  const auto lines = trimmed_lines(text, source);
  if (!lines) return lines.error();
  Users users;
  std::size_t number = 0;
  for (const std::string_view line : *lines) {
    ++number;
    if (line.empty() || line.starts_with('#')) continue;
    if (auto fault = check_utf8_line(line, source, number)) return *fault;
    const auto refusal = [&](const std::string& reason) {
      return Error{Code::bad_request, fmt::format("{}:{}: {}", source, number, reason)};
    };

    const auto colon = line.find(':');
    const std::string_view user = text::trim(line.substr(0, colon));
    if (colon == std::string_view::npos || user.empty() || user.size() > kMaxNameBytes ||
        std::ranges::any_of(user, text::is_control)) {
      return refusal("expected USER:HASH; write the file with `blaster passwd FILE USER`");
    }
    const std::string_view rest = line.substr(colon + 1);
    const std::string_view hash = text::trim(rest.substr(0, rest.find(':')));
    if (!is_supported_hash(hash)) {
      return refusal(fmt::format(
          "the password of '{}' is not a whole bcrypt or crypt hash ($apr1$, {{SHA}} and clear "
          "text are not accepted); set it again with `blaster passwd FILE USER` or `htpasswd -B`",
          user));
    }
    if (const auto end = rest.find(':');
        end != std::string_view::npos && restricts_calls(rest.substr(end + 1))) {
      return refusal(fmt::format(
          "xmlBlaster's list of the calls that '{0}' may make is not enforced here; remove it from "
          "the line, and limit the user with security/read[{0}] and security/write[{0}]",
          user));
    }
    if (!users.hashes_.emplace(user, hash).second) {
      return refusal(fmt::format("user '{}' is listed twice; remove one of the lines", user));
    }
  }
  return users;
}

Result<Users> Users::load(const std::string& path) {
  const auto text = read_settings_file(path);
  if (!text) return text.error();
  return parse(*text, path);
}

bool Users::verify(std::string_view user, std::string_view password) const {
  if (hashes_.empty()) return false;
  auto entry = hashes_.find(user);
  const bool known = entry != hashes_.end();
  if (!known) {
    // A stranger always borrows the same user's hash, so that the time tells nothing even where
    // the file mixes costs.
    const std::size_t index = std::hash<std::string_view>{}(user) % hashes_.size();
    entry = std::next(hashes_.begin(), static_cast<std::ptrdiff_t>(index));
  }
  // crypt stops at a NUL, and would take what precedes it for the password.
  return hashes_to(password, entry->second) && known &&
         password.find('\0') == std::string_view::npos;
}

std::string_view Users::hash_of(std::string_view user) const {
  const auto entry = hashes_.find(user);
  return entry != hashes_.end() ? std::string_view{entry->second} : std::string_view{};
}

std::set<std::string, std::less<>> Users::names() const {
  std::set<std::string, std::less<>> names;
  for (const auto& entry : hashes_) names.insert(entry.first);
  return names;
}

}  // namespace blaster
