#pragma once

#include <cstdint>
#include <string>

#include "broker/store/data_dir.hpp"

namespace blaster::store {

// What the file system, and the process's limit on file size, leave for the store.
struct Space {
  std::uint64_t capacity = 0;
  std::uint64_t available = 0;     // For new files.
  std::uint64_t for_database = 0;  // The size that the database's file could reach.

  // Kept free for the writes under way, for the log, and for deletions.
  std::uint64_t reserve() const;
  std::uint64_t log_limit() const;
  std::uint64_t ballast() const;
};

Space measure_space(const std::string& database);

// A file that holds space for the day when another program fills the disk.
class Ballast {
 public:
  explicit Ballast(const std::string& path);

  // Takes its space if as much again stays free. Returns whether it holds it.
  bool hold(const Space& space);
  void release();

 private:
  Descriptor file_;
  bool held_ = false;
};

}  // namespace blaster::store
