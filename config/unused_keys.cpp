#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/wire/text.hpp"
#include "config/reading.hpp"
#include "config/text.hpp"

namespace blaster::loading {
namespace {

// A key without what slips most often: case, the kind of separator, and the index.
std::string key_outline(std::string_view key) {
  std::string outline = text::lower(key.substr(0, key.find('[')));
  std::replace_if(
      outline.begin(), outline.end(), [](char c) { return c == '.' || c == '_' || c == '-'; }, '/');
  outline.erase(0, outline.find_first_not_of('/'));
  return text::contains(key, "[") ? outline + "[" : outline;
}

class Suggester {
 public:
  Suggester() {
    Draft draft;
    for (const Setting& setting : settings_of(draft)) {
      keys_.emplace(key_outline(setting.key), setting.key);
      for (const auto key : setting.fallbacks) keys_.emplace(key_outline(key), key);
    }
    for (const std::string_view key : {"passwd", "propertyFile"})
      keys_.emplace(key_outline(key), key);
    for (const auto& entry : keys_) outlines_.emplace_back(entry.first);
  }

  std::string_view meant_by(std::string_view key) const {
    const auto found = keys_.find(near_miss(key_outline(key), outlines_));
    return found != keys_.end() ? found->second : std::string_view{};
  }

 private:
  std::map<std::string, std::string_view, std::less<>> keys_;  // By outline.
  std::vector<std::string_view> outlines_;
};

// The original has no key under these, so one that is unknown there is a mistake.
bool is_in_own_namespace(std::string_view key) {
  const auto prefixes = {"security/", "tls/", "limits/", "store/", "log/", "plugin/websocket/"};
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](const char* prefix) { return key.starts_with(prefix); });
}

// The original's plugins file may declare a listener under any name.
bool is_of_another_listener(std::string_view key, std::string_view meant) {
  return key.starts_with("plugin/") && meant.starts_with("plugin/socket/") &&
         !text::lower(key).starts_with("plugin/socket/") &&
         (text::contains(key, "socket") || key.ends_with("/port") || key.ends_with("/hostname") ||
          key.ends_with("/compress/type"));
}

// Keys of the original that keep people out, in ways that this node does not.
Fault check_protection(const Property& property, const Config& config) {
  const std::string key = text::lower(property.key);
  if (property.value.empty()) return std::nullopt;
  if (text::contains(key, "socket") && key.ends_with("/ssl") && !config.tls.socket_ssl) {
    const auto wanted = parse_boolean(property.value);
    if (!wanted || *wanted) {
      return property.error(
          "that port would take clear text, as all SOCKET ports share one setting; set "
          "plugin/socket/SSL=true, or remove this key");
    }
  }
  if (!config.security.htpasswd.empty()) return std::nullopt;
  if (key.starts_with("ldap.")) {
    return property.error(
        "LDAP is not offered, so everyone would be let in; set security/htpasswd, or remove this "
        "key");
  }
  if (text::contains(key, "socket") && key.ends_with("/truststore") && config.tls.socket_ssl) {
    return property.error(
        "Java trust stores are not read, so clients without a certificate would be let in; set "
        "security/htpasswd and tls/ca, or remove this key");
  }
  return std::nullopt;
}

}  // namespace

Fault check_unused_keys(Reading& reading) {
  Config& config = reading.draft.config;
  const Suggester suggester;
  std::vector<std::string_view> unused;
  for (const Property* property : reading.properties.unused()) {
    if (auto fault = check_protection(*property, config)) return fault;
    if (const auto meant = suggester.meant_by(property->key); meant == "propertyFile") {
      return property->error("no such setting; a file is named by the flag -propertyFile");
    } else if (!meant.empty() && !is_of_another_listener(property->key, meant)) {
      return property->error(fmt::format("no such setting; did you mean {}?", meant));
    }
    if (is_in_own_namespace(property->key))
      return property->error("no such setting; `blasterd -help` lists them all");
    unused.emplace_back(property->key);
  }
  if (!unused.empty())
    config.notices.push_back(fmt::format("unused keys: {}", fmt::join(unused, ", ")));
  return std::nullopt;
}

}  // namespace blaster::loading
