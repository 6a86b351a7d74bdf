#include "broker/store/committer.hpp"

#include <fmt/core.h>
#include <sysexits.h>

#include <cstdlib>
#include <limits>

#include "broker/store/damage.hpp"
#include "broker/store/scheduling.hpp"

namespace blaster::store {
namespace {

constexpr Millis kTidyInterval{200};
// How long full() outlasts a write that failed, so that a quota does not make it flicker.
constexpr Millis kRefusalMemory{1'000};
// Free pages are soon used again by a queue that fills and drains, so they are kept this long.
constexpr Millis kShrinkDelay{3'000};
// Waking this thread can take half as long as a sync, so it polls through short pauses between
// commits. The few commits of one job are not enough, or it would poll in vain after each.
constexpr std::chrono::microseconds kShortPause{500};
constexpr std::size_t kShortPausesToPoll = 8;

std::unique_ptr<DbWriter> open_writer(const std::string& database, ReadGate& gate,
                                      Ballast& ballast) {
  try {
    return std::make_unique<DbWriter>(database, gate);
  } catch (const SqliteError& error) {
    if (!error.out_of_space()) throw;
    ballast.release();
    return std::make_unique<DbWriter>(database, gate);
  }
}

}  // namespace

void end_process(const StoreSettings& settings, const std::string& reason) {
  settings.log(Severity::error,
               fmt::format("stopping, because the store in {} failed: {}; check the disk, then "
                           "start the node again",
                           settings.directory, reason));
  std::_Exit(EX_IOERR);
}

Committer::Committer(const StoreSettings& settings, const DataDir& directory, ReadGate& gate)
    : settings_{settings},
      database_{directory.database()},
      ballast_{directory.ballast()},
      writer_{open_writer(database_, gate, ballast_)},
      last_refusal_{Clock::now() - kRefusalMemory},
      last_compact_{Clock::now()},
      polling_{kShortPause, kShortPausesToPoll} {
  set_max_bytes(settings.max_bytes);
  checkpoint();  // Starts the log anew, which check_wal counts on.
  measure_usage();
  measure_disk();
  thread_ = std::thread{[this] { run(); }};
}

Committer::~Committer() {
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Committer::commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) {
  {
    const std::lock_guard lock{mutex_};
    waiting_.batches.push_back(std::move(batch));
    waiting_.callbacks.push_back(std::move(done));
  }
  has_work_ = true;
  wake_.notify_one();
  settings_.expect_post();
}

void Committer::set_max_bytes(std::optional<std::uint64_t> max_bytes) {
  max_bytes_ = max_bytes.value_or(std::numeric_limits<std::uint64_t>::max());
}

void Committer::run() {
  pthread_setname_np(pthread_self(), "store");
  prefer_short_slices();  // A sync wakes it several times, each for a moment.
  try {
    serve();
  } catch (const SqliteError& error) {
    if (error.corrupt()) {
      settings_.log(Severity::error, bad_structure_report(writer_->connection(), error.what()));
      settings_.cannot_commit();
    }
    end_process(settings_, error.what());
  } catch (const std::exception& error) {
    end_process(settings_, error.what());
  }
}

void Committer::serve() {
  for (;;) {
    const bool last_round = stopping_;
    auto commits = take(shrinking_ ? Millis{1} : kTidyInterval);
    const bool idle = commits.batches.empty();
    if (!idle) {
      if (!write_until_done(commits)) return;
      report(std::move(commits.callbacks));
    }
    if (last_round) return;
    tidy(idle);
  }
}

Committer::Commits Committer::take(Clock::duration timeout) {
  polling_.begin_wait(Clock::now());
  while (polling_.pays(Clock::now()) && !has_work_) std::this_thread::yield();
  std::unique_lock lock{mutex_};
  wake_.wait_for(lock, timeout, [this] { return stopping_ || !waiting_.batches.empty(); });
  polling_.end_wait(Clock::now());
  has_work_ = false;
  return std::exchange(waiting_, {});
}

bool Committer::write_until_done(const Commits& commits) {
  for (bool first = true; !attempt([&] { writer_->write(commits.batches); }); first = false) {
    if (stopping_) return false;
    if (!first) std::this_thread::sleep_for(kTidyInterval);
    checkpoint();
  }
  measure_usage();
  return true;
}

void Committer::report(std::vector<std::function<void()>> callbacks) {
  if (stopping_) return;
  settings_.post([alive = lifetime_.watch(), callbacks = std::move(callbacks)] {
    for (const auto& done : callbacks) {
      if (!alive.expired()) done();
    }
  });
}

void Committer::tidy(bool idle) {
  // On a full disk the log is kept short, or it would take the room that the ballast gave up.
  if (writer_->logged_bytes() >= space_.log_limit() / (disk_full_ ? 8 : 1)) checkpoint();
  if (!idle && Clock::now() < next_tidy_) return;
  next_tidy_ = Clock::now() + kTidyInterval;
  shrink_if_due();
  measure_disk();
}

void Committer::shrink_if_due() {
  const auto tolerated = shrinking_ ? 0 : space_.log_limit() / 2;
  if (usage_.free_bytes <= tolerated + usage_.live_bytes / 4) {
    last_compact_ = Clock::now();
    if (std::exchange(shrinking_, false)) attempt([this] { writer_->checkpoint_and_truncate(); });
  } else if (Clock::now() - last_compact_ >= kShrinkDelay) {
    shrinking_ = attempt([this] { writer_->shrink(); });
    if (!shrinking_) checkpoint();
    measure_usage();
  }
}

// The second attempt has the ballast's room.
void Committer::checkpoint() {
  const auto fold_log = [this] { writer_->checkpoint(); };
  if (!attempt(fold_log)) attempt(fold_log);
}

bool Committer::attempt(const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const SqliteError& error) {
    if (!error.out_of_space()) throw;
    last_refusal_ = Clock::now();
    set_disk_full(true);
    ballast_.release();
    return false;
  }
}

// Between two looks at the disk, only the store's own growth is known.
void Committer::measure_usage() {
  usage_ = writer_->usage();
  live_bytes_ = usage_.live_bytes;
  if (disk_full_ || usage_.live_bytes + space_.reserve() > space_.for_database) measure_disk();
}

void Committer::measure_disk() {
  space_ = measure_space(database_);
  disk_bytes_ = space_.for_database - std::min(space_.for_database, space_.reserve());
  set_disk_full(usage_.live_bytes + space_.reserve() > space_.for_database ||
                Clock::now() - last_refusal_ < kRefusalMemory || !ballast_.hold(space_));
}

void Committer::set_disk_full(bool full) {
  if (disk_full_.exchange(full) == full) return;
  settings_.log(
      full ? Severity::warning : Severity::info,
      fmt::format("the disk under {} {}", settings_.directory,
                  full ? "is full: new data is refused until there is room" : "has room again"));
}

}  // namespace blaster::store
