#include "client/cli/program.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "client/cli/command.hpp"
#include "client/wire/json.hpp"
#include "client/wire/op_fields.hpp"

namespace blaster::cli {
namespace {

std::string find_program(const std::string& name) {
  Names places{name};
  if (name.find('/') == std::string::npos) {
    const char* path = std::getenv("PATH");
    places.clear();
    for (const auto folder : split_names(path == nullptr ? "/usr/bin:/bin" : path, ":")) {
      places.push_back(std::string{folder.empty() ? "." : folder} + '/' + name);
    }
  }
  for (const auto& place : places) {
    if (access(place.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(place)) return place;
  }
  usage_error("cannot run " + name + "; check that it exists and is executable");
}

Names environment_with(const Variables& own) {
  Names variables;
  for (auto** entry = environ; *entry != nullptr; ++entry) {
    if (!own.contains({*entry, std::strcspn(*entry, "=")})) variables.emplace_back(*entry);
  }
  for (const auto& [name, value] : own) {
    if (value) variables.push_back(std::string{name} + '=' + *value);
  }
  return variables;
}

}  // namespace

MemoryFile::MemoryFile(std::string_view content)
    : file_{memfd_create("blaster", MFD_CLOEXEC | MFD_ALLOW_SEALING), "hold a program's data"} {
  file_.write(content);
  lseek(file_.get(), 0, SEEK_SET);
}

std::string MemoryFile::path() const {
  return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file_.get());
}

std::size_t MemoryFile::size() const {
  struct stat facts {};
  check(fstat(file_.get(), &facts), "read a program's data");
  return facts.st_size;
}

std::string MemoryFile::read(std::size_t last_bytes) const {
  const auto end = size();
  std::string content(std::min(end, last_bytes), '\0');
  const auto start = static_cast<off_t>(end - content.size());
  const auto got = pread(file_.get(), content.data(), content.size(), start);
  check(got, "read a program's data");
  content.resize(got);
  return content;
}

bool KeptOutput::has_overflowed() {
  if (!has_overflowed_ && file_.size() > max_bytes_) {
    has_overflowed_ = true;
    fcntl(descriptor(), F_ADD_SEALS, F_SEAL_GROW);  // A program may ignore SIGTERM.
  }
  return has_overflowed_;
}

std::string KeptOutput::overflow_message() const {
  return "the program's output is over the " + std::to_string(max_bytes_) +
         " bytes that the node takes; print less, or raise limits/messageBytes";
}

Program::Program(Names words) : words_{std::move(words)}, path_{find_program(words_[0])} {
  std::signal(SIGCHLD, SIG_DFL);  // If inherited as ignored, exit statuses would be lost.
}

Supervised Program::start(Variables variables, std::string_view input,
                          const KeptOutput* output) const {
  for (const auto* secret : {"BLASTER_PASSWORD", "BLASTER_TOKEN", "BLASTER_JWT_SECRET"}) {
    variables[secret] = std::nullopt;
  }
  const MemoryFile payload{input};
  return {path_, words_, environment_with(variables), payload.descriptor(),
          output == nullptr ? STDOUT_FILENO : output->descriptor()};
}

std::string Program::ending(int status) const {
  return words_[0] + " ended with " +
         (WIFEXITED(status) ? "exit status " + std::to_string(WEXITSTATUS(status))
                            : "signal " + std::to_string(WTERMSIG(status)));
}

Variables payload_variables(const std::string& content_type, const Headers& headers) {
  Variables variables{{"BLASTER_CONTENT_TYPE", std::nullopt}, {"BLASTER_HEADERS", std::nullopt}};
  if (!content_type.empty()) variables["BLASTER_CONTENT_TYPE"] = content_type;
  if (!headers.empty()) json::append_headers(variables["BLASTER_HEADERS"].emplace(), headers);
  return variables;
}

}  // namespace blaster::cli
