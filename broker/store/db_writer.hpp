#pragma once

#include <memory>
#include <string>
#include <vector>

#include "broker/base/disk.hpp"
#include "broker/store/read_gate.hpp"
#include "broker/store/schema.hpp"

namespace blaster::store {

struct Usage {
  std::uint64_t live_bytes = 0;
  std::uint64_t free_bytes = 0;  // Inside the file.
};

// The one connection that writes. Its calls throw SqliteError, and have then changed nothing.
class DbWriter {
 public:
  DbWriter(const std::string& database, ReadGate& gate);
  DbWriter(const DbWriter&) = delete;
  DbWriter& operator=(const DbWriter&) = delete;

  // One transaction, and one sync.
  void write(const std::vector<std::shared_ptr<const WriteBatch>>& batches);

  // Folds the log into the file, so that the next commit overwrites the log from its start, which
  // syncs faster than growing it. Gives way to a reader that takes long.
  void checkpoint() { checkpoint(SQLITE_CHECKPOINT_RESTART); }
  // The same, and gives the log's space back.
  void checkpoint_and_truncate() { checkpoint(SQLITE_CHECKPOINT_TRUNCATE); }
  // What the log has gained since a checkpoint was last tried.
  std::uint64_t logged_bytes() const { return (log_pages_ - tried_pages_) * page_bytes_; }

  // Takes a few free pages out of the file, which shrinks at the next checkpoint.
  void shrink();

  Usage usage();
  const Start& start() const { return start_; }
  DbConnection& connection() { return connection_; }

 private:
  void apply(const WriteBatch& batch);
  void put(std::string_view key, std::string_view value);
  template <class Value>
  bool put_row(std::string_view key, Value value);
  void checkpoint(int mode);

  DbConnection connection_;
  ReadGate& gate_;
  Start start_;
  std::uint64_t page_bytes_ = connection_.number("PRAGMA page_size");
  int log_pages_ = 0;
  int tried_pages_ = 0;

  Statement begin_{connection_, "BEGIN IMMEDIATE"};
  Statement commit_{connection_, "COMMIT"};
  Statement insert_{connection_, "INSERT OR IGNORE INTO records VALUES(?, ?, ?)"};
  Statement update_{connection_, "UPDATE records SET value = ?2, sum = ?3 WHERE key = ?1"};
  Statement erase_{connection_, "DELETE FROM records WHERE key = ?"};
  Statement clear_{connection_, "DELETE FROM records WHERE key >= ? AND key < ?"};
  Statement put_large_{
      connection_, "INSERT INTO large VALUES(?1, ?2) ON CONFLICT(key) DO UPDATE SET value = ?2"};
  Statement erase_large_{connection_, "DELETE FROM large WHERE key = ?"};
  Statement clear_large_{connection_, "DELETE FROM large WHERE key >= ? AND key < ?"};
  Statement pages_{connection_, "PRAGMA page_count"};
  Statement free_pages_{connection_, "PRAGMA freelist_count"};
};

}  // namespace blaster::store
