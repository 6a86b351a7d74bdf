#include "broker/net/forwarding.hpp"

#include "broker/base/names.hpp"
#include "config/address_range.hpp"
#include "config/config.hpp"
#include "config/text.hpp"
#include "config/values.hpp"

namespace blaster {
namespace {

constexpr auto kUnknownCaller = "unknown";

// The items of all fields of that name. Quotes do not protect a comma, or a client's unclosed one
// would swallow what the proxy adds.
Names items_of(const HttpHead& request, std::string_view name) {
  Names items;
  for (const auto& field : request.fields) {
    if (!text::same_letters(field.name, name)) continue;
    for (auto& item : parse_list(field.value)) items.push_back(std::move(item));
  }
  return items;
}

// Of one item of `Forwarded`, as in for=192.0.2.1;proto=https.
std::string parameter_of(std::string_view item, std::string_view name) {
  while (!item.empty()) {
    auto value = take_until(item, ';');
    if (!text::same_letters(text::trim(take_until(value, '=')), name)) continue;
    std::string unquoted{text::trim(value)};
    std::erase(unquoted, '"');
    return unquoted;
  }
  return {};
}

std::string address_in(std::string_view node) {
  if (node.starts_with('[')) {
    node = node.substr(1, node.find(']') - 1);
  } else if (std::ranges::count(node, ':') == 1) {
    node = node.substr(0, node.find(':'));
  }
  const bool valid = !text::contains(node, "/") && AddressRange::parse(node);
  return valid ? text::lower(node) : kUnknownCaller;
}

// What all the headers say of the caller.
class ProxyClaims {
 public:
  explicit ProxyClaims(const Names& proxies) : proxies_{proxies} {}

  // Both lists have an item for each hop. If the schemes do not, the last one counts.
  void add(const Names& nodes, const Names& schemes) {
    auto at = nodes.size();
    if (at > 0) {
      while (--at > 0 && is_proxy(address_in(nodes[at]), proxies_)) {
      }
      addresses_.push_back(address_in(nodes[at]));
    }
    if (schemes.empty()) return;
    const auto& scheme = schemes.size() == nodes.size() ? schemes[at] : schemes.back();
    if (!scheme.empty()) schemes_.push_back(text::lower(scheme));
  }

  ForwardedCaller caller() const {
    const auto is_first = [this](const auto& address) { return address == addresses_.front(); };
    const auto is_tls = [](const auto& scheme) { return scheme == "https" || scheme == "wss"; };
    const bool agreed = !addresses_.empty() && std::ranges::all_of(addresses_, is_first);
    const std::string address = agreed ? addresses_.front() : kUnknownCaller;
    return {address, is_loopback(address),
            !schemes_.empty() && std::ranges::all_of(schemes_, is_tls)};
  }

 private:
  const Names& proxies_;
  Names addresses_;
  Names schemes_;
};

}  // namespace

bool is_proxy(std::string_view address, const Names& proxies) {
  return std::ranges::any_of(proxies, [&](const std::string& proxy) {
    const auto range = AddressRange::parse(proxy);
    return range && range->contains(address);
  });
}

std::optional<ForwardedCaller> forwarded_caller(const HttpHead& request, const Names& proxies) {
  const auto marks = {"Forwarded",        "X-Forwarded-For", "X-Forwarded-Proto",
                      "X-Forwarded-Host", "X-Real-IP",       "Via"};
  const auto is_given = [&](const char* name) { return request.field(name).has_value(); };
  if (std::ranges::none_of(marks, is_given)) return std::nullopt;

  Names nodes;
  Names schemes;
  for (const auto& item : items_of(request, "Forwarded")) {
    nodes.push_back(parameter_of(item, "for"));
    schemes.push_back(parameter_of(item, "proto"));
  }
  ProxyClaims claims{proxies};
  claims.add(nodes, schemes);
  claims.add(items_of(request, "X-Forwarded-For"), items_of(request, "X-Forwarded-Proto"));
  // Behind a chain of proxies, this one names only the last of them.
  auto real = items_of(request, "X-Real-IP");
  std::erase_if(real, [&](const auto& node) { return is_proxy(address_in(node), proxies); });
  claims.add(real, {});
  return claims.caller();
}

}  // namespace blaster
