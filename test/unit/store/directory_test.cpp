#include <set>

#include "broker/store/sqlite.hpp"
#include "test/unit/store/store_fixture.hpp"

namespace blaster::test {

BOOST_FIXTURE_TEST_SUITE(store_directory, StoreFixture)

BOOST_AUTO_TEST_CASE(identity_lasts_until_the_store_is_wiped) {
  const auto identity = disk->identity();
  BOOST_TEST(disk->starts() == 1U);
  reopen();
  crash();
  reopen();
  BOOST_TEST(disk->identity() == identity);
  BOOST_TEST(disk->starts() == 3U);
  disk.reset();
  std::filesystem::remove_all(directory);
  reopen();
  BOOST_TEST(disk->identity() != identity);
  BOOST_TEST(disk->starts() == 1U);
}

BOOST_AUTO_TEST_CASE(a_store_in_use_is_refused) { BOOST_TEST(says(refusal(), "is locked")); }

BOOST_AUTO_TEST_CASE(a_file_in_the_place_of_the_directory_is_refused) {
  directory = database();
  BOOST_TEST(says(refusal(), "store/dir must be a directory"));
}

BOOST_AUTO_TEST_CASE(all_files_are_private) {
  using std::filesystem::perms;
  BOOST_TEST_REQUIRE(static_cast<bool>(backup()));
  for (const auto& entry : std::filesystem::recursive_directory_iterator{root}) {
    const auto mode = entry.status().permissions();
    BOOST_TEST(((mode & (perms::group_all | perms::others_all)) == perms::none), entry.path());
  }
}

BOOST_AUTO_TEST_CASE(a_newer_or_foreign_file_is_refused_and_left_alone) {
  disk.reset();
  store::DbConnection{database()}.execute("PRAGMA user_version = 99");
  const auto before = file_bytes(database());
  BOOST_TEST(says(refusal(), "format 99, from a newer Blaster"));
  BOOST_TEST((file_bytes(database()) == before));

  store::DbConnection{database()}.execute("PRAGMA application_id = 5");
  BOOST_TEST(says(refusal(), "another program's database"));

  std::ofstream{database()} << std::string(5'000, 'x');
  BOOST_TEST(says(refusal(), "not a database"));
  BOOST_TEST((file_bytes(database()) == std::string(5'000, 'x')));
}

BOOST_AUTO_TEST_CASE(each_restore_of_a_backup_has_its_records_and_a_new_identity) {
  put_many(100, 2'000);
  const auto stored = contents();
  const auto copy = backup();
  put("later", "v");
  std::set<std::uint64_t> identities{0, disk->identity()};
  for (const auto* name : {"first", "second"}) {
    directory = root / name;
    std::filesystem::create_directory(directory);
    std::filesystem::copy(*copy, database());
    reopen();
    BOOST_TEST((contents() == stored));
    BOOST_TEST(identities.insert(disk->identity()).second);
  }
}

BOOST_AUTO_TEST_CASE(a_backup_under_load_holds_whole_commits) {
  put_many(5'000, 200);
  std::optional<Result<std::string>> copy;
  disk->backup([&](Result<std::string> made) { copy = std::move(made); });
  for (int i = 0; !copy; ++i) {
    WriteBatch batch;
    batch.put("a", std::to_string(i));
    batch.put("z", std::to_string(i));
    commit(batch);
  }
  directory = root;
  std::filesystem::copy(**copy, database());
  reopen();
  BOOST_TEST((disk->get("a") == disk->get("z")));
  BOOST_TEST(contents(starting_with("k")).size() == 5'000U);
}

BOOST_AUTO_TEST_CASE(a_backup_copied_beside_an_old_log_is_refused) {
  const auto copy = file_bytes(*backup());
  put("k", "v");
  crash();
  std::ofstream{database(), std::ios::binary} << copy;
  BOOST_TEST(says(refusal(), "blaster.db-wal belongs to a database that has been replaced"));
  std::filesystem::remove(wal());
  reopen();
  BOOST_TEST(contents().empty());
}

BOOST_AUTO_TEST_CASE(a_backup_that_nobody_fetched_is_removed_at_the_next_start) {
  const auto copy = *backup();
  BOOST_TEST(std::filesystem::exists(copy));
  reopen();
  BOOST_TEST(!std::filesystem::exists(copy));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
