#pragma once

#include <unistd.h>

#include <string>
#include <system_error>

namespace blaster::cli {

// Throws "cannot <doing>: <why>" if a system call has failed.
inline void check(long result, const std::string& doing) {
  if (result < 0) throw std::system_error{errno, std::generic_category(), "cannot " + doing};
}

// An open file. `purpose` completes "cannot ..." in its errors.
class Descriptor {
 public:
  Descriptor(int descriptor, std::string purpose)
      : descriptor_{descriptor}, purpose_{std::move(purpose)} {
    check(descriptor_, purpose_);
  }
  ~Descriptor() { close(descriptor_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return descriptor_; }
  void sync() const { check(fsync(descriptor_), purpose_); }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const auto written = ::write(descriptor_, bytes.data(), bytes.size());
      check(written, purpose_);
      bytes.remove_prefix(written);
    }
  }

 private:
  int descriptor_;
  std::string purpose_;
};

}  // namespace blaster::cli
