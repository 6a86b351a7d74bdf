#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "broker/base/disk.hpp"
#include "broker/base/loop.hpp"
#include "client/wire/error.hpp"

namespace blaster {

struct StoreSettings {
  std::string directory;
  std::optional<std::uint64_t> max_bytes;
  // Runs a task on the core's thread. Called from the store's own.
  std::function<void(std::function<void()>)> post;
  std::function<void(Severity, std::string_view)> log;  // Called from any thread.
  // Told, on the core's thread, that a commit has begun and its report will be posted.
  std::function<void()> expect_post = [] {};
  // Told, on the store's thread, that a commit has met a broken page. If it returns, the process
  // ends.
  std::function<void()> cannot_commit = [] {};
};

// A node's records in SQLite, written and synced on a thread of their own.
class SqliteDisk : public Disk {
 public:
  // Creates the directory if need be, private to its owner, and locks it. Salvages a store in which
  // a broken page has been met, or else logs why it cannot, and opens it as it is.
  static Result<std::unique_ptr<SqliteDisk>> open(const StoreSettings& settings);
  // This store has met one, and the last open() did not fail to salvage it.
  virtual bool awaits_salvage() const = 0;

  virtual void set_max_bytes(std::optional<std::uint64_t> max_bytes) = 0;

  // Writes a consistent copy, without holding up commits, to a new private file in the store's
  // directory. `done` gets its path on the core's thread, and removes the file when finished.
  virtual void backup(std::function<void(Result<std::string>)> done) = 0;
};

}  // namespace blaster
