#include "broker/store/data_dir.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "broker/store/wal_check.hpp"

namespace blaster::store {
namespace {

constexpr auto kCopyPrefix = ".outgoing-backup-";

[[noreturn]] void throw_errno(const std::string& what) {
  throw std::system_error{errno, std::generic_category(), what};
}

// Each new directory's name is synced, or a power cut could take the whole store with it.
void create_private(const std::filesystem::path& path) {
  if (std::filesystem::exists(path)) return;
  create_private(path.parent_path());
  if (::mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw_errno(path);
  if (::fsync(Descriptor{path.parent_path(), O_DIRECTORY}.get()) != 0) throw_errno(path);
}

std::filesystem::path existing(const std::string& path) {
  auto absolute = std::filesystem::absolute(path);
  create_private(absolute);
  return absolute;
}

}  // namespace

Descriptor::Descriptor(const std::filesystem::path& path, int flags)
    : number_{::open(path.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR)} {
  if (number_ < 0) throw_errno(path);
}

Descriptor::~Descriptor() { ::close(number_); }

DataDir::DataDir(const std::string& path) : path_{existing(path)}, lock_{path_, O_DIRECTORY} {
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw_errno(path_);
    throw std::runtime_error{"the store " + path_.string() +
                             " is locked, in use by another process; stop that node, or give "
                             "this one a store/dir of its own"};
  }
  for (const auto& entry : std::filesystem::directory_iterator{path_}) {
    if (entry.path().filename().string().starts_with(kCopyPrefix)) std::filesystem::remove(entry);
  }
  check_wal(database());
  // A restored file has whatever mode the copy gave it. SQLite gives its log the same.
  const Descriptor file{database(), O_RDWR | O_CREAT};
  if (::fchmod(file.get(), S_IRUSR | S_IWUSR) != 0) throw_errno(database());
}

std::string DataDir::new_copy() {
  const auto path = path_ / (kCopyPrefix + std::to_string(++copies_));
  const Descriptor created{path, O_WRONLY | O_CREAT | O_EXCL};
  return path;
}

void DataDir::replace_database(const std::string& copy) {
  if (!std::filesystem::exists(damaged_database())) {
    std::filesystem::create_hard_link(database(), damaged_database());
  }
  std::filesystem::rename(copy, database());
  if (::fsync(lock_.get()) != 0) throw_errno(path_);
}

}  // namespace blaster::store
