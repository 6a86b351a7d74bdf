#pragma once

#include <boost/test/unit_test.hpp>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>

#include "broker/base/keys.hpp"
#include "broker/store/sqlite_disk.hpp"

namespace blaster::test {

// A store in a temporary directory, with the test as the core's thread.
class StoreFixture {
 public:
  StoreFixture() {
    std::string pattern = std::filesystem::temp_directory_path() / "blaster-store-XXXXXX";
    BOOST_TEST_REQUIRE(::mkdtemp(pattern.data()) != nullptr);
    root = pattern;
    directory = root / "state" / "heron";
    reopen();
  }
  ~StoreFixture() {
    disk.reset();
    std::filesystem::remove_all(root);
  }

  Result<std::unique_ptr<SqliteDisk>> open() {
    const auto post = [this](std::function<void()> task) {
      const std::lock_guard lock{mutex_};
      tasks_.push_back(std::move(task));
      posted_.notify_one();
    };
    return SqliteDisk::open({directory, std::nullopt, post, [](Severity, std::string_view) {}});
  }

  void reopen() {
    disk.reset();
    auto opened = open();
    BOOST_TEST_REQUIRE(static_cast<bool>(opened), (opened ? "" : opened.error().message));
    disk = std::move(*opened);
  }

  std::string refusal() {
    const auto opened = open();
    BOOST_TEST_REQUIRE(!opened);
    return opened.error().message;
  }

  // Closes the store, and carries on with its files as kill -9 would have left them.
  void crash() {
    const auto image = directory.string() + "-crashed";
    std::filesystem::copy(directory, image);
    disk.reset();
    directory = image;
  }

  void run_until(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{60};
    while (!condition()) {
      if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error{"waited in vain"};
      std::unique_lock lock{mutex_};
      posted_.wait_for(lock, Millis{10}, [this] { return !tasks_.empty(); });
      const auto due = std::exchange(tasks_, {});
      lock.unlock();
      for (const auto& task : due) task();
    }
  }

  void commit(WriteBatch batch) {
    bool done = false;
    disk->commit(std::make_shared<WriteBatch>(std::move(batch)), [&] { done = true; });
    run_until([&] { return done; });
  }

  void put(std::string key, std::string value) {
    WriteBatch batch;
    batch.put(std::move(key), std::move(value));
    commit(std::move(batch));
  }

  // Records "k" + number, from 0.
  void put_many(std::uint64_t count, std::size_t bytes) {
    WriteBatch batch;
    for (std::uint64_t i = 0; i < count; ++i) batch.put(numbered("k", i), std::string(bytes, 'v'));
    commit(std::move(batch));
  }

  static std::vector<std::string> many_keys(std::uint64_t count) {
    std::vector<std::string> keys;
    for (std::uint64_t i = 0; i < count; ++i) keys.push_back(numbered("k", i));
    return keys;
  }

  void clear_all() {
    WriteBatch batch;
    batch.clear({"", "\xff"});
    commit(std::move(batch));
  }

  std::map<std::string, std::string, std::less<>> contents(const KeyRange& range = {"", "\xff"}) {
    std::map<std::string, std::string, std::less<>> found;
    disk->scan(range, [&](std::string_view key, std::string_view value) {
      return found.emplace(key, value).second;
    });
    return found;
  }

  std::map<std::string, std::string, std::less<>> fetch(std::vector<std::string> keys,
                                                        std::size_t max_value_bytes = 1'000'000) {
    std::optional<Fetched> found;
    disk->fetch({std::move(keys), max_value_bytes, [&](Fetched&& got) { found = std::move(got); }});
    run_until([&] { return found.has_value(); });
    return {found->begin(), found->end()};
  }

  Result<std::string> backup() {
    std::optional<Result<std::string>> result;
    disk->backup([&](Result<std::string> made) { result = std::move(made); });
    run_until([&] { return result.has_value(); });
    return *result;
  }

  std::string database() const { return directory / "blaster.db"; }
  std::string wal() const { return database() + "-wal"; }

  std::filesystem::path root;
  std::filesystem::path directory;
  std::unique_ptr<SqliteDisk> disk;

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
};

inline std::string file_bytes(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream{path, std::ios::binary}.rdbuf();
  return bytes.str();
}

inline void overwrite(const std::string& path, std::size_t offset, std::string_view bytes) {
  std::fstream file{path, std::ios::binary | std::ios::in | std::ios::out};
  file.seekp(static_cast<std::streamoff>(offset)) << bytes;
}

inline boost::test_tools::assertion_result says(const std::string& text, const std::string& part) {
  boost::test_tools::assertion_result result{text.find(part) != std::string::npos};
  result.message() << "'" << part << "' is not in: " << text;
  return result;
}

}  // namespace blaster::test
