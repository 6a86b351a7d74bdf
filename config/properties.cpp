#include "config/properties.hpp"

#include <fmt/core.h>

#include <boost/locale/encoding_utf.hpp>
#include <optional>

#include "config/file.hpp"
#include "config/limits.hpp"
#include "config/machine.hpp"
#include "config/text.hpp"

namespace blaster::loading {
namespace {

constexpr std::size_t kMaxVariableDepth = 50;
constexpr std::size_t kMaxReplacements = 10'000;
constexpr std::size_t kMaxValueBytes = 16 * kMiB;

bool continues(std::string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

// Takes a run of \uXXXX escapes, which are UTF-16, from the front of `text`.
std::optional<std::string> take_unicode_escapes(std::string_view& text) {
  std::u16string units;
  for (; text.starts_with("\\u"); text.remove_prefix(6)) {
    if (text.size() < 6) return std::nullopt;
    std::uint16_t unit = 0;
    const char* end = text.data() + 6;
    if (std::from_chars(text.data() + 2, end, unit, 16).ptr != end || unit == 0)
      return std::nullopt;
    units += static_cast<char16_t>(unit);
  }
  try {
    return boost::locale::conv::utf_to_utf<char>(units, boost::locale::conv::stop);
  } catch (const boost::locale::conv::conversion_error&) {
    return std::nullopt;
  }
}

std::optional<std::string> unescape(std::string_view text) {
  constexpr std::string_view kLetters = "tnrf";
  constexpr std::string_view kControls = "\t\n\r\f";
  std::string out;
  while (!text.empty()) {
    if (text.starts_with("\\u")) {
      const auto characters = take_unicode_escapes(text);
      if (!characters) return std::nullopt;
      out += *characters;
      continue;
    }
    const bool escaped = text[0] == '\\' && text.size() > 1;
    const char c = text[escaped ? 1 : 0];
    out += escaped && kLetters.find(c) != std::string_view::npos ? kControls[kLetters.find(c)] : c;
    text.remove_prefix(escaped ? 2 : 1);
  }
  return out;
}

// A line's text is never quoted: it may be part of a password.
Result<Property> parse_entry(std::string_view line, const std::string& place) {
  const auto refusal = [&](std::string_view reason) {
    return Error{Code::bad_request, fmt::format("{}: {}", place, reason)};
  };
  if (line.starts_with('<')) {
    return refusal("this XML belongs to no key; end the line before it with a backslash");
  }
  std::size_t end = 0;
  while (end < line.size() && !text::contains("=: \t\f", line.substr(end, 1))) {
    end += line[end] == '\\' ? 2 : 1;
  }
  end = std::min(end, line.size());
  std::string_view rest = text::trim(line.substr(end));
  if (rest.starts_with('=') || rest.starts_with(':')) rest.remove_prefix(1);

  const auto key = unescape(line.substr(0, end));
  const auto value = unescape(rest);
  if (!key || !value) {
    return refusal(
        R"(\u must be followed by a character's four hex digits; write \\ for a backslash)");
  }
  const std::string_view name = std::string_view{*key}.substr(0, key->find('['));
  if (!name.starts_with("/node/") &&
      std::any_of(name.begin(), name.end(), [](unsigned char c) { return c >= 0x80; })) {
    return refusal(
        "the key has a character that is not ASCII, such as a no-break space or a "
        "typographic quote; type it again, or start a comment with #");
  }
  if (text::contains(*key, "[") && !text::contains(*key, "]")) {
    return refusal(R"(the key's [ is not closed; within it, put a \ before a blank, : or =)");
  }
  return Property{*key, std::string{text::trim(*value)}, place};
}

std::optional<std::string> outside_variable(const std::string& name) {
  if (name == "user.home") return home_folder();
  if (name == "user.dir") return working_folder();
  if (name == "user.name") return environment("USER");
  if (name == "file.separator") return "/";
  if (name == "line.separator") return "\n";
  if (name == "java.io.tmpdir") return environment("TMPDIR").value_or("/tmp");
  if (name == "cluster.node.id") return host_name();
  return environment(name);
}

}  // namespace

std::string Property::say(std::string_view text) const {
  return fmt::format("{}: {}: {}", place, key, text);
}

Error Property::error(std::string_view cause_and_remedy) const {
  return {Code::bad_request, say(cause_and_remedy)};
}

std::string_view index_of(const Property& property) {
  std::string_view index = property.key;
  index.remove_prefix(index.find('[') + 1);
  index.remove_suffix(1);
  return index;
}

Fault Properties::add_file(std::string_view text, const std::string& name) {
  const auto lines = trimmed_lines(text, name);
  if (!lines) return lines.error();
  for (std::size_t next = 0; next < lines->size();) {
    const std::string_view first = (*lines)[next];
    if (first.empty() || first.starts_with('#') || first.starts_with('!')) {
      ++next;
      continue;
    }
    const std::string place = fmt::format("{}:{}", name, next + 1);
    std::string joined;
    for (bool more = true; more && next < lines->size();) {
      const std::string_view line = (*lines)[next++];
      if (auto fault = check_utf8_line(line, name, next)) return fault;
      more = continues(line);
      joined += line.substr(0, line.size() - (more ? 1 : 0));
    }
    if (joined.empty()) continue;
    auto property = parse_entry(joined, place);
    if (!property) return property.error();
    property->source = sources_;
    const auto earlier = entries_.find(property->key);
    if (earlier != entries_.end() && earlier->second.source == sources_)
      property->hides = earlier->second.place;
    put(std::move(*property));
  }
  ++sources_;
  return std::nullopt;
}

void Properties::add_flag(std::string key, std::string_view value) {
  put({std::move(key), std::string{text::trim(value)}, "command line", sources_});
}

void Properties::put(Property property) {
  Property& entry = entries_[property.key];
  if (entry.source <= property.source) entry = std::move(property);
}

struct Properties::Expansion {
  const Property& property;
  std::string text;
  std::size_t replacements = 0;
};

Fault Properties::expand(std::string_view text, Expansion& expansion, std::size_t depth) {
  const Property& property = expansion.property;
  if (depth > kMaxVariableDepth || ++expansion.replacements > kMaxReplacements ||
      expansion.text.size() > kMaxValueBytes) {
    return property.error(
        "its variables refer to themselves or grow without end; break the circle");
  }
  for (std::size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
    expansion.text += text.substr(0, dollar);
    text.remove_prefix(dollar);
    const bool soft = text.starts_with("$_{");
    if (!soft && !text.starts_with("${")) {
      expansion.text += '$';
      text.remove_prefix(1);
      continue;
    }
    const std::size_t open = text.find('{');
    const std::size_t close = text.find('}');
    if (close == std::string_view::npos) {
      if (soft) break;
      return property.error("a ${ is not closed; add the }");
    }
    const std::string name{text.substr(open + 1, close - open - 1)};
    if (const Property* variable = find(name)) {
      if (auto fault = expand(variable->value, expansion, depth + 1)) return fault;
    } else if (const auto value = outside_variable(name)) {
      expansion.text += *value;
    } else if (soft) {
      expansion.text += text.substr(0, close + 1);
    } else {
      const bool secret = text::contains(property.key, "passwd") ||
                          property.key.ends_with("/secret") ||
                          text::contains(property.value, "passwd>");
      return property.error(fmt::format(
          "the variable ${{{}}} is not set; set it as a key, as a flag or in the environment",
          secret ? "..." : name));
    }
    text.remove_prefix(close + 1);
  }
  expansion.text += text;
  return std::nullopt;
}

Result<std::string> Properties::value_of(const Property& property) {
  Expansion expansion{property};
  if (auto fault = expand(property.value, expansion, 0)) return *fault;
  return std::string{text::trim(expansion.text)};
}

Fault Properties::expand_keys() {
  std::vector<Property> pending;
  for (const auto& entry : entries_) {
    if (text::contains(entry.first, "${")) pending.push_back(entry.second);
  }
  for (Property& property : pending) {
    Expansion expansion{property};
    if (auto fault = expand(property.key, expansion, 0)) return fault;
    entries_.erase(property.key);
    property.key = expansion.text;
    put(std::move(property));
  }
  return std::nullopt;
}

void Properties::select_node(const std::string& id) {
  const std::string prefix = "/node/" + id + "/";
  std::vector<Property> own;
  for (auto& entry : entries_) {
    if (entry.first.starts_with(prefix)) own.push_back(entry.second);
    // One with a wildcard is for no node, and so is reported as unused.
    if (entry.first.starts_with("/node/") && entry.first.find('*') >= entry.first.find('/', 6)) {
      entry.second.used = true;
    }
  }
  for (Property& property : own) {
    property.key.erase(0, prefix.size());
    put(std::move(property));
  }
}

const Property* Properties::find(std::string_view key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  found->second.used = true;
  return &found->second;
}

std::vector<const Property*> Properties::family(std::string_view name) {
  const std::string prefix = std::string{name} + "[";
  std::vector<const Property*> members;
  for (auto it = entries_.lower_bound(prefix);
       it != entries_.end() && it->first.starts_with(prefix); ++it) {
    if (!it->first.ends_with(']')) continue;
    it->second.used = true;
    members.push_back(&it->second);
  }
  return members;
}

std::vector<const Property*> Properties::unused() const {
  std::vector<const Property*> unused;
  for (const auto& entry : entries_) {
    if (!entry.second.used) unused.push_back(&entry.second);
  }
  return unused;
}

}  // namespace blaster::loading
