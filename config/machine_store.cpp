#include "config/machine_store.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

namespace blaster {
namespace {

using std::filesystem::path;

path link_beside(const path& store) { return store.parent_path() / ".this-machine"; }

bool is_store(const path& folder) {
  std::error_code ignored;
  return exists(folder / "blaster.db", ignored);
}

Names stores_beside(const path& store) {
  std::error_code ignored;
  Names names;
  for (const auto& other : std::filesystem::directory_iterator{store.parent_path(), ignored}) {
    if (!other.is_symlink(ignored) && is_store(other)) names.push_back(other.path().filename());
  }
  return names;
}

}  // namespace

void find_machine_store(Config& config) {
  const path own = config.store_dir;
  if (!config.store_named_by_machine || is_store(own)) return;
  std::error_code no_link;
  const auto earlier = read_symlink(link_beside(own), no_link);
  if (!no_link && is_store(own.parent_path() / earlier)) {
    config.store_dir = own.parent_path() / earlier;
    config.notices.push_back(fmt::format(
        "this machine was called {0}, so {1} goes on with the store {2}. Messages for /node/{0} "
        "reach it only with cluster.node.id={0}; to start empty, set cluster.node.id={1}",
        earlier.string(), config.node_id, config.store_dir));
  } else if (const auto others = stores_beside(own); !others.empty()) {
    config.notices.push_back(
        fmt::format("{} starts with a new, empty store, beside those of {}; to run one of these, "
                    "set cluster.node.id to its name",
                    config.node_id, fmt::join(others, ", ")));
  }
}

Fault remember_machine_store(const Config& config) {
  if (!config.store_named_by_machine) return std::nullopt;
  const path store = config.store_dir;
  const auto link = link_beside(store);
  std::error_code failure;
  if (read_symlink(link, failure) == store.filename()) return std::nullopt;
  remove(link, failure);
  create_directory_symlink(store.filename(), link, failure);
  if (!failure) return std::nullopt;
  return Error{Code::unavailable,
               fmt::format("cannot make {}: {}; the store will not be found if this machine is "
                           "renamed, unless cluster.node.id is set",
                           link.string(), failure.message())};
}

}  // namespace blaster
