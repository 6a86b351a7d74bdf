#include "broker/store/fetcher.hpp"

#include <algorithm>
#include <span>

#include "broker/store/scheduling.hpp"
#include "broker/store/schema.hpp"

namespace blaster::store {
namespace {

constexpr int kFetchThreads = 4;
// While the system has the file cached, one thread keeps up, and more would only take the cores
// from those who serve clients. So another helps only with what has waited this long.
constexpr Millis kHelpAfter{15};
// Keys in one transaction share the pages above them, but a checkpoint has to wait for its end.
constexpr std::chrono::microseconds kTransactionTime{500};

}  // namespace

// One thread's connection.
class Fetcher::Lookup {
 public:
  Lookup(const std::string& database, ReadGate& gate) : connection_{database}, gate_{gate} {
    // Keys come in order, so only the path to the last one is worth keeping. The query opens the
    // log now, while the process has file descriptors to spare.
    connection_.execute("PRAGMA cache_size = 32; PRAGMA cell_size_check = ON; SELECT * FROM store");
  }

  Fetched read(Fetch& wanted, const std::stop_token& stop) {
    std::sort(wanted.keys.begin(), wanted.keys.end());
    Fetched found;
    found.reserve(wanted.keys.size());
    try {
      for (std::span keys{wanted.keys}; !keys.empty() && !stop.stop_requested();) {
        keys = keys.subspan(read_some(keys, wanted.max_value_bytes, found));
      }
    } catch (const SqliteError&) {
      // The core meets the same error when it reads the rest, and knows what to do about it.
    }
    return found;
  }

 private:
  // Returns how many keys it has dealt with.
  std::size_t read_some(std::span<std::string> keys, std::size_t max_value_bytes, Fetched& found) {
    using Clock = std::chrono::steady_clock;
    const auto inside = gate_.enter();
    auto transaction = hold_.query();  // Lasts for as long as this statement is unfinished.
    transaction.next();
    const auto end = Clock::now() + kTransactionTime;
    std::size_t done = 0;
    do {
      auto& key = keys[done];
      auto value = sound_value(key);
      if (value && value->size() <= max_value_bytes) {
        found.emplace_back(std::move(key), std::move(*value));
      }
    } while (++done < keys.size() && Clock::now() < end);
    return done;
  }

  std::optional<std::string> sound_value(std::string_view key) {
    auto row = record_.query(key);
    if (!row.next() || !is_sound(row)) return std::nullopt;
    if (!row.is_number(1)) return std::string{row.bytes(1)};
    auto large = large_.query(key);
    if (!large.next() || checksum(key, large.bytes(0)) != row.number(1)) return std::nullopt;
    return std::string{large.bytes(0)};
  }

  DbConnection connection_;
  ReadGate& gate_;
  Statement hold_{connection_, "SELECT 1 FROM store"};
  Statement record_{connection_, "SELECT key, value, sum FROM records WHERE key = ?"};
  Statement large_{connection_, "SELECT value FROM large WHERE key = ?"};
};

Fetcher::Fetcher(const StoreSettings& settings, const std::string& database, ReadGate& gate)
    : settings_{settings} {
  for (int thread = 0; thread < kFetchThreads; ++thread) {
    threads_.emplace_back([this, lookup = std::make_unique<Lookup>(database, gate),
                           delay = thread == 0 ? Millis{0} : kHelpAfter](
                              const std::stop_token& stop) { serve(*lookup, delay, stop); });
  }
}

void Fetcher::fetch(Fetch wanted) {
  wanted.done = lifetime_.guard(std::move(wanted.done));
  {
    const std::lock_guard lock{mutex_};
    waiting_.push_back({std::move(wanted), std::chrono::steady_clock::now()});
    if (waiting_.size() > 1) return;
  }
  wake_.notify_all();
}

void Fetcher::serve(Lookup& lookup, Millis delay, const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "fetch");
  run_in_background();
  while (auto wanted = take(delay, stop)) {
    auto found = lookup.read(*wanted, stop);
    if (stop.stop_requested()) return;
    settings_.post([done = std::move(wanted->done), found = std::move(found)]() mutable {
      done(std::move(found));
    });
  }
}

std::optional<Fetch> Fetcher::take(Millis delay, const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  while (wake_.wait(lock, stop, [this] { return !waiting_.empty(); }) && !stop.stop_requested()) {
    if (const auto due = waiting_.front().since + delay; std::chrono::steady_clock::now() < due) {
      wake_.wait_until(lock, stop, due, [] { return false; });
      continue;
    }
    auto first = std::move(waiting_.front().fetch);
    waiting_.pop_front();
    return first;
  }
  return std::nullopt;
}

}  // namespace blaster::store
