#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "broker/base/loop.hpp"
#include "config/config.hpp"

namespace spdlog {
class logger;
}

namespace blaster {

// The process as the core sees it: OpenSSL's random numbers, and a log on standard error.
class ProcessHost final : public Host {
 public:
  explicit ProcessHost(const Config& config);
  void configure(const Config& config);

  std::uint64_t random() override;
  // Writes one line, whatever the text holds. May be called from any thread.
  void log(Severity severity, std::string_view text) override;

 private:
  std::shared_ptr<spdlog::logger> logger_;
  std::atomic<bool> json_ = false;
  std::array<std::uint64_t, 512> random_{};
  std::size_t unused_random_ = 0;
};

// Sends a state to systemd, if that has started the process and asked for them.
void tell_service_manager(std::string_view state);

// Runs the program again in this process, as abruptly as after kill -9. Returns if it cannot.
void restart_process(Names arguments);

}  // namespace blaster
