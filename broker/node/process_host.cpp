#include "broker/node/process_host.hpp"

#include <openssl/rand.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <stdexcept>

#include "client/wire/json.hpp"
#include "client/wire/text.hpp"

namespace blaster {
namespace {

constexpr auto kTextLine = "%Y-%m-%dT%H:%M:%S.%eZ %l: %v";
constexpr auto kJsonLine = R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})";

// By Severity.
constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                             spdlog::level::err};

}  // namespace

ProcessHost::ProcessHost(const Config& config)
    : logger_{std::make_shared<spdlog::logger>("blasterd",
                                               std::make_shared<spdlog::sinks::stderr_sink_mt>())} {
  configure(config);
}

void ProcessHost::configure(const Config& config) {
  json_ = config.log_json;
  logger_->set_pattern(json_ ? kJsonLine : kTextLine, spdlog::pattern_time_type::utc);
  logger_->set_level(spdlog::level::from_str(config.log_level));
}

std::uint64_t ProcessHost::random() {
  if (unused_random_ == 0) {
    if (RAND_bytes(reinterpret_cast<unsigned char*>(random_.data()), sizeof random_) != 1) {
      throw std::runtime_error{"the system gives no random numbers"};
    }
    unused_random_ = random_.size();
  }
  return random_[--unused_random_];
}

void ProcessHost::log(Severity severity, std::string_view text) {
  const auto level = kLevels[static_cast<std::size_t>(severity)];
  if (!logger_->should_log(level)) return;
  if (!json_) return logger_->log(level, printable(text));
  std::string line;
  json::append_string(line, text);
  logger_->log(level, line);
}

void tell_service_manager(std::string_view state) {
  const auto* given = std::getenv("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  const auto size = std::string_view{given != nullptr ? given : ""}.copy(address.sun_path,
                                                                         sizeof address.sun_path);
  if (size == 0) return;
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';  // An abstract name.
  const int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  sendto(descriptor, state.data(), state.size(), MSG_DONTWAIT,
         reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + size);
  close(descriptor);
}

void restart_process(Names arguments) {
  std::error_code unknown;
  std::string program = std::filesystem::read_symlink("/proc/self/exe", unknown);
  std::vector<char*> words{program.data()};
  for (auto& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  // Sockets would otherwise stay open, and keep their ports.
  if (close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0) execv(words[0], words.data());
}

}  // namespace blaster
