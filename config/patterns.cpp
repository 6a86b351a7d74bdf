// Names that look like patterns, in places where they are taken as they stand.

#include <fmt/core.h>
#include <re2/re2.h>

#include "config/reading.hpp"
#include "config/rights.hpp"
#include "config/text.hpp"

namespace blaster::loading {
namespace {

// The wildcards of MQTT, NATS, SQL, shells and regular expressions.
bool has_foreign_wildcard(std::string_view name) {
  static const RE2 kWildcard{R"((^|[/.])[#+>]($|[/.])|#$|[?%|]|^\^|\$$|\.\+|\[.*\]|\{.*\})"};
  return RE2::PartialMatch(name, kWildcard);
}

void note(Reading& reading, const Property& property, const std::string& text) {
  reading.draft.config.notices.push_back(property.say(text));
}

void note_rule(Reading& reading, const Property& property, const Rule& rule) {
  for (const auto& domain : rule.domains) {
    if (domain == "(default)") {
      note(reading, property, "domain='(default)' is not the default domain; write domain=''");
    } else if (has_foreign_wildcard(domain) || text::contains(domain, ",") ||
               text::trim(domain) != domain) {
      note(reading, property,
           fmt::format("domain='{}' matches only a domain of exactly that name; give each domain "
                       "a <key> of its own, or write * alone for all",
                       domain));
    }
  }
  for (const auto& topic : rule.topics) {
    if (has_foreign_wildcard(topic) || text::contains(topic, "*")) {
      note(reading, property,
           fmt::format("oid='{}' matches only a topic of exactly that name; for a pattern, use "
                       "queryType='XPATH'",
                       topic));
    }
  }
}

void note_rights(Reading& reading, std::string_view family,
                 const std::map<std::string, Names>& rights) {
  for (const Property* property : reading.properties.family(family)) {
    for (const auto& item : rights.at(std::string{index_of(*property)})) {
      const auto [written, names] = RightText::split(item);
      std::string domain{written};
      RE2::GlobalReplace(&domain, "%u", "USER");
      if (text::contains(names, "*")) {
        note(reading, *property,
             fmt::format("* is plain text in '{}'; in brackets, the wildcards are + and #", item));
      }
      if (domain.starts_with("__node/")) {
        note(reading, *property,
             fmt::format("'{}' gives no right; a node's own domain counts as (default)", domain));
      } else if (text::contains(domain, ";")) {
        note(reading, *property, fmt::format("'{}' is one name; part names with commas", written));
      } else if (has_foreign_wildcard(domain) || domain == ".*" || domain.ends_with("/.*")) {
        note(reading, *property,
             fmt::format("'{}' is taken as it stands; the only wildcard here is *", written));
      }
    }
  }
}

void note_mirrors(Reading& reading) {
  for (const auto& domain : reading.draft.config.mirror) {
    if (!has_foreign_wildcard(domain)) continue;
    note(
        reading, *reading.origin("cluster/mirror"),
        fmt::format("'{}' is taken as it stands; name whole domains, with * for any text", domain));
  }
}

// What stands in the brackets of keys.
void note_indexes(Reading& reading) {
  const auto note_family = [&](std::string_view family, bool takes_stars) {
    for (const Property* property : reading.properties.family(family)) {
      const auto index = index_of(*property);
      if (!has_foreign_wildcard(index) && (takes_stars || !text::contains(index, "*"))) continue;
      note(reading, *property,
           fmt::format("'{}' is taken as it stands; {}", index,
                       takes_stars ? "the only wildcard here is *" : "give each name a key"));
    }
  };
  note_family("passwd", false);
  for (const auto& setting : retention_settings(reading.draft.config.limits)) {
    note_family(setting.key, false);
  }
  for (const auto* quota :
       {"limits/userConnections", "limits/userSubscriptions", "limits/userRate"}) {
    note_family(quota, true);
  }
}

void note_web_names(Reading& reading) {
  static const RE2 kOrigin{R"([\w+.-]+://[^/*\s]+/?)"};
  const auto& security = reading.draft.config.security;
  for (const auto& origin : security.origins) {
    if (RE2::FullMatch(origin, kOrigin)) continue;
    note(reading, *reading.origin("security/origins"),
         fmt::format("'{}' matches no page; write each origin in full, as SCHEME://HOST[:PORT]",
                     origin));
  }
  for (const auto& host : security.hosts) {
    if (host.find_first_of("*/ ") == std::string::npos) continue;
    note(reading, *reading.origin("security/hosts"),
         fmt::format("'{}' matches no request; write each name in full, as HOST[:PORT]", host));
  }
}

}  // namespace

void note_false_patterns(Reading& reading) {
  for (const NodeEntry& entry : reading.entries) {
    if (text::contains(entry.id, "*")) {
      note(reading, *entry.property,
           fmt::format("id='{}' is one node of that name; list each node", entry.id));
    }
    for (const Rule& rule : entry.rules) note_rule(reading, *entry.property, rule);
  }
  const auto& security = reading.draft.config.security;
  note_rights(reading, "security/read", security.read);
  note_rights(reading, "security/write", security.write);
  note_mirrors(reading);
  note_indexes(reading);
  note_web_names(reading);
}

}  // namespace blaster::loading
