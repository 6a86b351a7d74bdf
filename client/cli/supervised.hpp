#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "client/wire/types.hpp"

namespace blaster::cli {

// A program that runs under a process of its own, the supervisor, in a session of their own. A
// terminal's signals reach neither. If the thread that started them ends, even by SIGKILL, the
// supervisor ends the program and all that descends from it.
class Supervised {
 public:
  Supervised(const std::string& path, Names words, Names variables, int input, int output);

  // Until the program has ended, asks often whether it must stop. If so, it and its descendants
  // get SIGTERM, and soon SIGKILL.
  void watch(const std::function<bool()>& must_stop) const;
  // Once only. As from waitpid.
  int take_status() const;

 private:
  std::shared_ptr<int> status_;  // In memory that the supervisor shares.
  pid_t supervisor_ = 0;
};

}  // namespace blaster::cli
