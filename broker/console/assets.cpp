#include "broker/console/assets.hpp"

#include <array>

namespace blaster::console {
namespace {

using namespace std::string_view_literals;

struct File {
  std::string_view path;
  Asset asset;
};

constexpr auto kFiles = std::to_array<File>({
#include "files.inc"  // Written by embed.cmake.
});

}  // namespace

std::optional<Asset> find_asset(std::string_view path) {
  for (const File& file : kFiles) {
    if (file.path == path) return file.asset;
  }
  return std::nullopt;
}

}  // namespace blaster::console
