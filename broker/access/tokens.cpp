#include "broker/access/tokens.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/json.hpp>

#include "broker/base/names.hpp"
#include "config/file.hpp"
#include "config/rights.hpp"
#include "config/text.hpp"
#include "config/values.hpp"

namespace blaster {
namespace {

using JsonObject = boost::json::object;

constexpr std::size_t kMaxTokenBytes = 16 * kKiB;
// A token is used the moment it is made, by a machine whose clock may be ahead.
constexpr std::int64_t kClockSlackMillis = 60'000;
constexpr double kLatestSeconds = 1e10;

Error bad_token(std::string message) { return {Code::unauthenticated, std::move(message)}; }

// Takes the header, or the claims, off the front.
std::optional<JsonObject> take_object(std::string_view& token) {
  const auto text = from_base64url(take_until(token, '.'));
  boost::system::error_code failure;
  auto parsed = boost::json::parse(text.value_or(""), failure);
  if (failure || !parsed.is_object()) return std::nullopt;
  return std::move(parsed.get_object());
}

std::string_view text_in(const JsonObject& object, std::string_view name) {
  const auto* value = object.if_contains(name);
  return value != nullptr && value->is_string() ? value->get_string().subview() : "";
}

std::optional<std::int64_t> millis_in(const JsonObject& claims, std::string_view name) {
  const auto* value = claims.if_contains(name);
  if (value == nullptr || !value->is_number()) return std::nullopt;
  const auto seconds = std::clamp(value->to_number<double>(), 0.0, kLatestSeconds);
  return static_cast<std::int64_t>(seconds * 1000);
}

Fault check_times(const JsonObject& claims, std::int64_t now) {
  const auto expires = millis_in(claims, "exp");
  if (!expires) return bad_token("the token lacks `exp`; set it to its end, in seconds since 1970");
  if (*expires <= now) {
    return bad_token(
        fmt::format("the token expired {} s ago; get a fresh one", (now - *expires) / 1000));
  }
  const auto starts = claims.contains("nbf") ? millis_in(claims, "nbf") : 0;
  if (starts && *starts <= now + kClockSlackMillis) return std::nullopt;
  return bad_token("the token's `nbf` has not come; wait, or correct the clocks");
}

bool names_audience(const JsonObject& claims, std::string_view audience) {
  const auto* named = claims.if_contains("aud");
  if (named == nullptr || !named->is_array()) return text_in(claims, "aud") == audience;
  return std::ranges::any_of(named->get_array(), [&](const boost::json::value& one) {
    return one.is_string() && one.get_string() == audience;
  });
}

// A list of texts, or one text with commas.
Fault read_claim(const JsonObject& claims, std::string_view name, Names& rights) {
  const auto* value = claims.if_contains(name);
  if (value == nullptr || value->is_null()) return std::nullopt;
  const auto is_text = [](const boost::json::value& item) { return item.is_string(); };
  if (value->is_string()) {
    rights = parse_list(value->get_string().subview());
  } else if (value->is_array() && std::ranges::all_of(value->get_array(), is_text)) {
    for (const auto& item : value->get_array()) rights.emplace_back(item.get_string().subview());
    std::erase(rights, "");  // As in the settings, the default domain is `(default)`.
  } else {
    return bad_token(fmt::format(
        R"(the token's `{}` is no list of texts; write it as ["NEWS[scores/#]"])", name));
  }
  for (const auto& right : rights) {
    if (const auto fault = check_right(right)) {
      return bad_token(fmt::format("the token's `{}` is amiss: {}", name, fault->message));
    }
  }
  return std::nullopt;
}

Result<std::vector<TokenKey>> read_keys(const std::string& path) {
  const auto text = read_settings_file(path);
  if (!text) return text.error();
  const auto lines = trimmed_lines(*text, path);
  if (!lines) return lines.error();
  auto keys = TokenKey::parse(fmt::format("{}\n", fmt::join(*lines, "\n")));
  if (!keys) return Error{Code::bad_request, path + ": " + keys.error().message};
  return keys;
}

}  // namespace

Result<Tokens> Tokens::load(const JwtSettings& settings) {
  Tokens tokens;
  tokens.issuer_ = settings.issuer;
  tokens.audience_ = settings.audience;
  if (!settings.keys.empty()) {
    auto keys = read_keys(settings.keys);
    if (!keys) return Error{Code::bad_request, "security/jwt/keys: " + keys.error().message};
    tokens.keys_ = std::move(*keys);
  }
  if (!settings.secret.empty()) {
    auto key = TokenKey::of_secret(settings.secret);
    if (!key) return key.error();
    tokens.keys_.push_back(std::move(*key));
  }
  return tokens;
}

bool Tokens::resembles(std::string_view text) {
  if (text.size() > kMaxTokenBytes || std::ranges::count(text, '.') != 2) return false;
  const auto header = take_object(text);
  return header && header->contains("alg");
}

Result<const TokenKey*> Tokens::signer_of(std::string_view token) const {
  if (token.size() > kMaxTokenBytes) {
    return bad_token(fmt::format("a token may have {} bytes; use fewer claims", kMaxTokenBytes));
  }
  auto rest = token;
  const auto header = take_object(rest);
  if (!header || std::ranges::count(token, '.') != 2 || header->contains("crit")) {
    return bad_token(
        "this is no plain signed JWT; give the token unchanged, with nothing before it");
  }
  const auto algorithm = text_in(*header, "alg");
  const auto id = text_in(*header, "kid");
  bool tried = false;
  for (const auto& key : keys_) {
    if (key.algorithm != algorithm || (!id.empty() && !key.id.empty() && key.id != id)) continue;
    if (key.has_signed(token)) return &key;
    tried = true;
  }
  if (tried) return bad_token("the token's signature is wrong; sign it with this node's key");
  return bad_token(
      "this node has no key for the token's `alg` and `kid`; HS256 needs security/jwt/secret, and "
      "RS256, ES256 and EdDSA need security/jwt/keys");
}

Result<Tokens::Verified> Tokens::verify(std::string_view token, std::int64_t wall_millis) const {
  const auto key = signer_of(token);
  if (!key) return key.error();
  take_until(token, '.');
  const auto body = take_object(token);
  if (!body) return bad_token("the token's claims are no JSON object; sign one that is");
  if (auto fault = check_times(*body, wall_millis)) return *fault;
  if (!issuer_.empty() && text_in(*body, "iss") != issuer_) {
    return bad_token("the token's `iss` is not security/jwt/issuer; make them the same");
  }
  if (!audience_.empty() && !names_audience(*body, audience_)) {
    return bad_token("the token's `aud` does not name security/jwt/audience; add that to it");
  }
  const auto user = text_in(*body, "sub");
  if (user.empty() || user.size() > kMaxNameBytes || std::ranges::any_of(user, text::is_control)) {
    return bad_token(fmt::format(
        "the token's `sub` must be the user's name, as one line of text of up to {} bytes",
        kMaxNameBytes));
  }
  Claims claims{.expires = millis_in(*body, "exp").value_or(0), .signer = mark_of(**key)};
  if (auto fault = read_claim(*body, "read", claims.read)) return *fault;
  if (auto fault = read_claim(*body, "write", claims.write)) return *fault;
  return Verified{std::string{user}, std::make_shared<const Claims>(std::move(claims))};
}

bool Tokens::trusts(const Claims& claims) const {
  return std::ranges::any_of(keys_, [&](auto& key) { return mark_of(key) == claims.signer; });
}

std::uint64_t Tokens::mark_of(const TokenKey& key) const {
  return key.fingerprint ^ std::hash<std::string>{}(issuer_ + '\0' + audience_);
}

}  // namespace blaster
