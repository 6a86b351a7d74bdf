// `blaster passwd`: a users' file in the format of `htpasswd -B`.

#include <crypt.h>

#include <algorithm>

#include "client/cli/actions.hpp"
#include "client/cli/lines.hpp"
#include "client/cli/whole_file.hpp"
#include "client/wire/text.hpp"

namespace blaster::cli {
namespace {

constexpr int kBcryptCost = 10;
constexpr std::size_t kBcryptBytes = 72;  // It ignores the rest of a longer password.
constexpr std::size_t kLongestLine = 65536;

void check_user_name(const std::string& user) {
  const auto is_barred = [](unsigned char c) { return c < ' ' || c == 0x7f || c == ':'; };
  if (user.empty() || user.front() == '#' || user.front() == ' ' || user.back() == ' ' ||
      !is_utf8(user) || std::any_of(user.begin(), user.end(), is_barred)) {
    usage_error(
        "a user's name is text with no colon, no control character, no # in front and no "
        "blank at either end");
  }
}

std::string new_password() {
  if (const char* given = std::getenv("BLASTER_PASSWORD")) return given;
  if (isatty(STDIN_FILENO) == 0) return Lines{"-", kLongestLine}.next().value_or("");
  auto password = ask_secret("New password: ");
  if (password != ask_secret("Once more: ")) usage_error("the two passwords differ; try again");
  return password.value_or("");
}

std::string bcrypt(const std::string& password) {
  if (password.empty() || password.size() > kBcryptBytes || !is_utf8(password)) {
    usage_error("a password is 1 to 72 bytes of UTF-8; choose another");
  }
  const char* salt = crypt_gensalt("$2y$", kBcryptCost, nullptr, 0);
  const char* hash = salt == nullptr ? nullptr : crypt(password.c_str(), salt);
  if (hash == nullptr || hash[0] == '*') check(-1, "hash the password");
  return hash;
}

bool is_line_of(std::string_view line, const std::string& user) {
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
  return line.starts_with(user + ':');
}

}  // namespace

Exit run_passwd(Invocation& invocation) {
  const auto& user = invocation.request.user;
  check_user_name(user);
  const auto entry = invocation.remove ? "" : user + ':' + bcrypt(new_password()) + '\n';
  const auto path = std::filesystem::path{"."} / invocation.file;  // "-" is a name like any other.

  WholeFile file{path};
  file.lock();
  bool found = false;
  if (std::filesystem::exists(path)) {
    Lines lines{path, kLongestLine};
    while (const auto line = lines.next()) {
      if (!is_line_of(*line, user)) {
        file.write(*line + '\n');
      } else if (!std::exchange(found, true)) {
        file.write(entry);
      }
    }
  }
  if (!found && invocation.remove) {
    throw client::Failure{{Code::not_found, invocation.file + " has no user " + user}};
  }
  if (!found) file.write(entry);
  file.commit();
  return Exit::ok;
}

}  // namespace blaster::cli
