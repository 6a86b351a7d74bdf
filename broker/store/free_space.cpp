#include "broker/store/free_space.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "config/limits.hpp"

namespace blaster::store {

std::uint64_t Space::reserve() const { return std::min<std::uint64_t>(256 * kMiB, capacity / 4); }
std::uint64_t Space::log_limit() const { return std::min<std::uint64_t>(8 * kMiB, capacity / 16); }
std::uint64_t Space::ballast() const { return log_limit(); }

Space measure_space(const std::string& database) {
  const auto disk = std::filesystem::space(database);
  rlimit file_size{};
  ::getrlimit(RLIMIT_FSIZE, &file_size);
  const auto limited = [&](std::uint64_t bytes) {
    return std::min<std::uint64_t>(bytes, file_size.rlim_cur);
  };
  return {limited(disk.capacity), limited(disk.available),
          limited(disk.available + std::filesystem::file_size(database))};
}

Ballast::Ballast(const std::string& path) : file_{path, O_RDWR | O_CREAT} {}

bool Ballast::hold(const Space& space) {
  if (held_ || space.available < 2 * space.ballast()) return held_;
  held_ = ::posix_fallocate(file_.get(), 0, static_cast<off_t>(space.ballast())) == 0;
  if (!held_) release();
  return held_;
}

void Ballast::release() {
  held_ = false;
  if (::ftruncate(file_.get(), 0) != 0) throw std::system_error{errno, std::generic_category()};
}

}  // namespace blaster::store
