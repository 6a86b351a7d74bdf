#include "client/cli/whole_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "client/cli/command.hpp"

namespace blaster::cli {
namespace {

std::filesystem::path replaceable(const std::string& path) {
  if (path.empty() || (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path))) {
    usage_error('"' + path + "\" is not an ordinary file; name one");
  }
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
}

}  // namespace

WholeFile::WholeFile(const std::string& path)
    : path_{replaceable(path)},
      folder_{open(path_.parent_path().c_str(), O_RDONLY | O_DIRECTORY), "write " + path},
      draft_{path_.string() + ".partial-XXXXXX"},
      file_{mkstemp(draft_.data()), "write " + path} {}

WholeFile::~WholeFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void WholeFile::lock() const { check(flock(folder_.get(), LOCK_EX), "lock " + path_.string()); }

void WholeFile::commit() {
  struct stat old {};
  const bool inherits =
      stat(path_.c_str(), &old) == 0 && fchown(file_.get(), old.st_uid, old.st_gid) == 0;
  if (inherits && (old.st_mode & S_IRWXO) == 0) fchmod(file_.get(), 0600 | (old.st_mode & S_IRGRP));
  file_.sync();
  check(rename(draft_.c_str(), path_.c_str()), "write " + path_.string());
  draft_.clear();
  folder_.sync();
}

}  // namespace blaster::cli
