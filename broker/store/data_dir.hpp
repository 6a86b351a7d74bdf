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
  std::string damaged_database() const { return database() + ".damaged"; }
  // Creates an empty file, which the next start removes.
  std::string new_copy();
  // Keeps the old one as damaged_database(). Whenever a crash comes, there is a database.
  void replace_database(const std::string& copy);

 private:
  std::filesystem::path path_;
  Descriptor lock_;
  int copies_ = 0;
};

}  // namespace blaster::store
