#include "broker/store/sqlite_disk.hpp"

#include <fmt/core.h>

#include <csignal>
#include <thread>

#include "broker/store/backup.hpp"
#include "broker/store/committer.hpp"
#include "broker/store/damage.hpp"
#include "broker/store/db_reader.hpp"
#include "broker/store/fetcher.hpp"
#include "broker/store/salvage.hpp"

namespace blaster {
namespace {

bool has_broken_page(const store::DataDir& directory) {
  std::error_code ignored;
  return std::filesystem::exists(store::broken_page_note(directory.database()), ignored);
}

class OpenStore final : public SqliteDisk {
 public:
  OpenStore(StoreSettings settings, bool salvageable)
      : settings_{std::move(settings)}, salvageable_{salvageable} {}

  std::optional<std::string> get(std::string_view key) const override {
    std::optional<std::string> found;
    read(key, std::string{key} + '\0', [&](std::string_view /*key*/, std::string_view value) {
      found = value;
      return false;
    });
    return found;
  }

  void scan(const KeyRange& range, const Visitor& visit) const override {
    read(range.from, range.to, visit);
  }

  void commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) override {
    committer_.commit(std::move(batch), std::move(done));
  }

  void fetch(Fetch wanted) override { fetcher_.fetch(std::move(wanted)); }

  bool full() const override { return committer_.full(); }
  std::uint64_t size_bytes() const override { return committer_.live_bytes(); }
  std::uint64_t capacity_bytes() const override { return committer_.capacity_bytes(); }
  std::uint64_t identity() const override { return committer_.start().identity; }
  std::uint64_t starts() const override { return committer_.start().count; }

  bool awaits_salvage() const override { return salvageable_ && has_broken_page(directory_); }

  void set_max_bytes(std::optional<std::uint64_t> max_bytes) override {
    committer_.set_max_bytes(max_bytes);
  }

  void backup(std::function<void(Result<std::string>)> done) override {
    auto copy = file_for_backup();
    if (!copy) {
      settings_.post(lifetime_.guard([done = std::move(done), copy] { done(copy); }));
      return;
    }
    backup_done_ = std::move(done);
    backup_thread_ = std::jthread{[this, copy = *copy](const std::stop_token& stop) {
      auto result = store::write_backup(directory_.database(), copy, stop);
      if (stop.stop_requested()) return;
      settings_.post(lifetime_.guard([this, result] { std::exchange(backup_done_, {})(result); }));
    }};
  }

 private:
  void read(std::string_view from, std::string_view to, const Visitor& visit) const {
    try {
      reader_.scan(from, to, visit);
    } catch (const store::SqliteError& error) {
      store::end_process(settings_, error.what());
    }
  }

  Result<std::string> file_for_backup() try {
    if (backup_done_) {
      return Error{Code::unavailable, "another backup is being made; try again when it is done"};
    }
    const auto space = store::measure_space(directory_.database());
    if (const auto needed = size_bytes() + space.reserve(); space.available < needed) {
      return Error{Code::full, fmt::format("a backup needs {} free bytes in {}, which has {}; make "
                                           "room there, or stop the node and copy the store",
                                           needed, settings_.directory, space.available)};
    }
    return directory_.new_copy();
  } catch (const std::system_error& error) {
    return Error{Code::unavailable, fmt::format("cannot start a backup: {}", error.what())};
  }

  const StoreSettings settings_;
  const bool salvageable_;
  store::DataDir directory_{settings_.directory};
  store::ReadGate gate_;
  store::Committer committer_{settings_, directory_, gate_};
  mutable store::DbReader reader_{directory_.database()};
  store::Fetcher fetcher_{settings_, directory_.database(), gate_};
  Lifetime lifetime_;
  std::function<void(Result<std::string>)> backup_done_;  // Set while one is being made.
  std::jthread backup_thread_;
};

// Returns the reason if it needs that and cannot have it. The store is then as it was.
std::optional<std::string> salvage_if_broken(const StoreSettings& settings) {
  store::DataDir directory{settings.directory};
  try {
    if (has_broken_page(directory)) store::salvage(directory, settings);
    return std::nullopt;
  } catch (const Damaged& refusal) {
    return refusal.what();
  } catch (const std::runtime_error& error) {
    return fmt::format(
        "{} has a broken page, and copying the rest failed: {}; check the disk and its room, and "
        "restart the node",
        directory.database(), error.what());
  }
}

// A store that cannot be salvaged still serves all that does not need its broken page.
std::unique_ptr<SqliteDisk> open_store(const StoreSettings& settings) {
  auto failure = salvage_if_broken(settings);
  try {
    auto opened = std::make_unique<OpenStore>(settings, !failure);
    if (failure) settings.log(Severity::error, *failure);
    return opened;
  } catch (const Damaged&) {
    if (!failure) failure = salvage_if_broken(settings);
    if (failure) throw Damaged{*failure};
    return std::make_unique<OpenStore>(settings, true);
  }
}

}  // namespace

Result<std::unique_ptr<SqliteDisk>> SqliteDisk::open(const StoreSettings& settings) {
  // A limit on file size is then an error like a full disk, and not the end of the process.
  std::signal(SIGXFSZ, SIG_IGN);
  const auto cannot_open = [&](const char* cause) {
    return Error{Code::unavailable,
                 fmt::format("cannot open the store in {}: {}; store/dir must be a directory that "
                             "this user may write, on a disk with room, and in no other use",
                             settings.directory, cause)};
  };
  try {
    return open_store(settings);
  } catch (const store::SqliteError& error) {
    return cannot_open(error.what());
  } catch (const std::system_error& error) {
    return cannot_open(error.what());
  } catch (const std::runtime_error& refusal) {
    return Error{Code::unavailable, refusal.what()};
  }
}

}  // namespace blaster
