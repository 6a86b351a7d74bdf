#pragma once

#include <filesystem>

#include "client/cli/descriptor.hpp"

namespace blaster::cli {

// Writes a private file that takes its name only once it is whole and on disk. A file that it
// replaces hands on its owner, and its group's access unless everyone had access.
class WholeFile {
 public:
  explicit WholeFile(const std::string& path);
  ~WholeFile();

  // Makes other writers in the same folder wait until this one is destroyed.
  void lock() const;
  void write(std::string_view bytes) const { file_.write(bytes); }
  void commit();

 private:
  std::filesystem::path path_;
  Descriptor folder_;
  std::string draft_;
  Descriptor file_;
};

}  // namespace blaster::cli
