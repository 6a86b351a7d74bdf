#pragma once

#include <filesystem>
#include <string>

namespace blaster::store {

// An open file or directory. What it creates is private to the owner. Throws std::system_error.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags);
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }

 private:
  int number_;
};

// The store's directory, locked against other processes for as long as this lives.
class DataDir {
 public:
  // Creates it and the database's file if need be, and inspects and tidies what a crash left.
  explicit DataDir(const std::string& path);

  std::string database() const { return path_ / "blaster.db"; }
  std::string ballast() const { return path_ / "ballast"; }
  // Creates an empty file.
  std::string new_backup();

 private:
  std::filesystem::path path_;
  Descriptor lock_;
  int backups_ = 0;
};

}  // namespace blaster::store
