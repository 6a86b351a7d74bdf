#include <sys/resource.h>

#include "config/limits.hpp"
#include "test/unit/store/store_fixture.hpp"

namespace blaster::test {
namespace {

class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { ::setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(store_room, StoreFixture)

BOOST_AUTO_TEST_CASE(deleting_or_a_higher_limit_makes_room_under_max_bytes) {
  disk->set_max_bytes(kMiB);
  put_many(500, 1'000);
  BOOST_TEST(!disk->full());
  put_many(1'100, 1'000);
  BOOST_TEST(disk->full());
  disk->set_max_bytes(2 * kMiB);
  BOOST_TEST(!disk->full());
  disk->set_max_bytes(kMiB);
  clear_all();
  BOOST_TEST(!disk->full());
}

BOOST_AUTO_TEST_CASE(overwritten_and_erased_large_values_take_no_room) {
  const auto empty = disk->size_bytes();
  put_many(2, 100'000);
  WriteBatch batch;
  batch.put(numbered("k", 0), "small");
  batch.erase(numbered("k", 1));
  commit(batch);
  BOOST_TEST(disk->size_bytes() == empty);
}

BOOST_AUTO_TEST_CASE(a_write_without_room_waits_and_lands_by_itself) {
  put("before", "v");
  bool done = false;
  {
    const FileSizeLimit limit{200'000};
    auto batch = std::make_shared<WriteBatch>();
    batch->put("big", std::string(kMiB, 'x'));
    disk->commit(batch, [&] { done = true; });
    run_until([&] { return std::filesystem::file_size(directory / "ballast") == 0; });
    BOOST_TEST(disk->full());
    BOOST_TEST(contents().size() == 1U);
    BOOST_TEST(!done);
  }
  run_until([&] { return done && !disk->full(); });
  BOOST_TEST(std::filesystem::file_size(directory / "ballast") > 0U);
  reopen();
  BOOST_TEST(contents().size() == 2U);
}

BOOST_AUTO_TEST_CASE(the_store_turns_full_while_deletions_still_fit) {
  const FileSizeLimit limit{4 * kMiB};
  reopen();
  for (int i = 0; !disk->full(); ++i) put(numbered("k", i), std::string(50'000, 'x'));
  BOOST_TEST(disk->size_bytes() > 2 * kMiB);
  BOOST_TEST((backup().error().code == Code::full));
  clear_all();
  BOOST_TEST(!disk->full());
}

BOOST_AUTO_TEST_CASE(freed_space_goes_back_to_the_file_system) {
  put_many(20'000, 800);
  put("old", "stays");
  BOOST_TEST(std::filesystem::file_size(database()) > 15 * kMiB);
  WriteBatch batch;
  batch.clear(starting_with("k"));
  commit(batch);
  run_until([&] {
    return std::filesystem::file_size(database()) + std::filesystem::file_size(wal()) < kMiB;
  });
  BOOST_TEST((disk->get("old") == "stays"));
}

BOOST_AUTO_TEST_CASE(the_log_is_reused_rather_than_grown) {
  for (int i = 0; i < 60; ++i) {
    put("k", std::string(kMiB / 2, static_cast<char>(i)));
    BOOST_TEST_REQUIRE(disk->get("k").value().back() == i);
  }
  BOOST_TEST(std::filesystem::file_size(wal()) < 20 * kMiB);
}

BOOST_AUTO_TEST_CASE(fetches_without_a_pause_do_not_make_the_log_grow) {
  constexpr std::uint64_t kRecords = 20'000;
  put_many(kRecords, 100);
  const auto keys = many_keys(kRecords);
  const std::function<void()> fetch_for_ever = [&] {
    disk->fetch({keys, 100, [&](Fetched&& found) {
                   BOOST_TEST(found.size() == kRecords);
                   fetch_for_ever();
                 }});
  };
  for (int chain = 0; chain < 8; ++chain) fetch_for_ever();
  for (int i = 0; i < 60; ++i) put("big", std::string(kMiB / 2, static_cast<char>(i)));
  BOOST_TEST(std::filesystem::file_size(wal()) < 12 * kMiB);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
