#include "config/machine.hpp"

#include <arpa/inet.h>
#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "config/config.hpp"
#include "config/text.hpp"

namespace blaster::loading {

std::optional<std::string> environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) return std::nullopt;
  return value;
}

std::optional<std::string> home_folder() {
  if (auto home = environment("HOME"); home && !home->empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4 * kKiB> strings{};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) return std::nullopt;
  return entry.pw_dir;
}

std::optional<std::string> state_folder() {
  if (auto state = environment("XDG_STATE_HOME"); state && state->starts_with('/')) return state;
  if (const auto home = home_folder()) return *home + "/.local/state";
  return std::nullopt;
}

std::string working_folder() {
  std::error_code failure;
  const auto folder = std::filesystem::current_path(failure);
  return failure ? "." : folder.string();
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name[0] != '\0' ? name.data() : "localhost";
}

}  // namespace blaster::loading

bool blaster::is_loopback(const std::string& host) {
  std::array<unsigned char, 4> v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), v4.data()) == 1) return v4[0] == 127;
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return text::same_letters(host, "localhost");
}
