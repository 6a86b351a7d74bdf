#pragma once

// The web console's files, which are built into the program.

#include <optional>
#include <string_view>

namespace blaster::console {

// Both views are good for the life of the program.
struct Asset {
  std::string_view content_type;
  std::string_view bytes;
};

// The file at a URL's path, given without its query. "/" is the page.
std::optional<Asset> find_asset(std::string_view path);

// Goes with every asset. The page may load and reach nothing but its own node, and the browser
// refuses to parse any string as markup.
inline constexpr std::string_view kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

}  // namespace blaster::console
