#include <fcntl.h>

#include "broker/store/data_dir.hpp"
#include "broker/store/schema.hpp"
#include "test/unit/store/store_fixture.hpp"

namespace blaster::test {
namespace {

struct DamageFixture : StoreFixture {
  // Changes the last byte of `marker` in the closed store's file. Returns where the marker starts.
  std::size_t spoil(const std::string& marker, const std::string& byte) {
    disk.reset();
    const auto offset = file_bytes(database()).find(marker);
    BOOST_TEST_REQUIRE(offset != std::string::npos);
    overwrite(database(), offset + marker.size() - 1, byte);
    reopen();
    return offset;
  }

  static std::string damage_of(const std::function<void()>& read) {
    try {
      read();
    } catch (const Damaged& damaged) {
      return damaged.what();
    }
    return "no damage";
  }

  // Zeroes the pages of the closed store that hold these.
  void break_pages_with(const std::vector<std::string>& markers) {
    disk.reset();
    for (const auto& marker : markers) {
      const auto page = file_bytes(database()).rfind(marker) / store::kFilePageBytes;
      overwrite(database(), page * store::kFilePageBytes, std::string(store::kFilePageBytes, '\0'));
    }
    reopen();
  }

  std::vector<std::string> sound_keys() const {
    std::vector<std::string> keys;
    for (KeyRange rest{"", "\xff"};;) {
      try {
        disk->for_each(rest, [&](std::string_view key, auto /*value*/) { keys.emplace_back(key); });
        return keys;
      } catch (const DamagedRecord& damage) {
        if (!rest.contains(damage.key())) return keys;
        rest.from = damage.key() + '\0';
      }
    }
  }

  void commit_five_and_crash() {
    for (int i = 0; i < 5; ++i) put(numbered("k", i), "value " + std::to_string(i));
    crash();
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(store_damage, DamageFixture)

BOOST_AUTO_TEST_CASE(a_changed_value_is_reported_by_file_offset_and_key) {
  put("a", "fine");
  put("score\n", "We win");
  const auto offset = spoil("score\nWe win", "g");
  const auto report = damage_of([&] { disk->get("score\n"); });
  BOOST_TEST(says(report, database() + " is damaged at offset " + std::to_string(offset)));
  BOOST_TEST(says(report, R"("score\x0a")"));
  BOOST_TEST(damage_of([&] { contents(); }) == report);
  BOOST_TEST((disk->get("a") == "fine"));
  BOOST_TEST(says(backup().error().message, report));
}

BOOST_AUTO_TEST_CASE(a_change_deep_in_a_large_value_is_reported) {
  put("film", std::string(50'000, 'a') + "marker" + std::string(50'000, 'b'));
  spoil("marker", "!");
  BOOST_TEST(says(damage_of([&] { disk->get("film"); }), "\"film\" fails its checksum"));
}

BOOST_AUTO_TEST_CASE(a_fetch_leaves_out_what_is_damaged) {
  put("large", std::string(5'000, 'a') + "first");
  put("small", "second");
  put("sound", "third");
  spoil("first", "!");
  spoil("second", "!");
  const auto found = fetch({"large", "small", "sound"});
  BOOST_TEST(found.size() == 1U);
  BOOST_TEST(found.at("sound") == "third");
}

BOOST_AUTO_TEST_CASE(a_record_whose_key_has_changed_does_not_just_vanish) {
  for (const std::string byte : {"!", "~"}) {
    directory = root / byte;
    reopen();
    for (const auto* key : {"job-a", "job-m", "job-z"}) put(key, "v");
    spoil("job-m", byte);
    BOOST_TEST(says(damage_of([&] { disk->get("job-m"); }), "is damaged"));
    BOOST_TEST(says(damage_of([&] { contents({"job-b", "job-y"}); }), "is damaged"));
  }
}

BOOST_AUTO_TEST_CASE(a_changed_value_does_not_hinder_reading_around_it) {
  for (const auto* key : {"a", "z"}) put(key, "v");
  put("m", "precious");
  spoil("precious", "!");
  BOOST_TEST(contents({"a", "c"}).size() == 1U);
  BOOST_TEST(contents({"n", "zz"}).size() == 1U);
  BOOST_TEST(!disk->get("n"));
}

BOOST_AUTO_TEST_CASE(reporting_damage_keeps_other_programs_out_of_the_file) {
  put("m", "precious");
  spoil("precious", "!");
  BOOST_TEST(says(damage_of([&] { disk->get("m"); }), "at offset"));
  // A lock of the open file, unlike one of the process, conflicts with this process's own.
  const store::Descriptor file{database(), O_RDWR};
  struct flock whole = {.l_type = F_WRLCK};
  BOOST_TEST_REQUIRE(fcntl(file.get(), F_OFD_GETLK, &whole) == 0);
  BOOST_TEST(whole.l_type != F_UNLCK);
}

BOOST_AUTO_TEST_CASE(a_zeroed_page_is_reported_by_its_offset) {
  put_many(2'000, 100);
  disk.reset();
  const auto page =
      file_bytes(database()).size() / store::kFilePageBytes / 2 * store::kFilePageBytes;
  overwrite(database(), page, std::string(store::kFilePageBytes, '\0'));
  reopen();
  BOOST_TEST(says(damage_of([&] { contents(); }), "damaged at offset " + std::to_string(page)));
  BOOST_TEST(fetch(many_keys(2'000)).size() < 2'000U);
}

BOOST_AUTO_TEST_CASE(the_next_start_saves_all_but_the_broken_pages_and_keeps_the_old_file) {
  constexpr std::size_t kPerPage = store::kFilePageBytes / 500 + 1;
  put_many(2'000, 500);
  const auto identity = disk->identity();
  const auto starts = disk->starts();
  break_pages_with({numbered("k", 255), numbered("k", 512), numbered("k", 1'999)});
  BOOST_TEST(says(damage_of([&] { contents(); }), "at its next start"));
  put("a", "only in the log");
  crash();
  reopen();

  BOOST_TEST(!disk->awaits_salvage());
  BOOST_TEST(disk->identity() != identity);
  BOOST_TEST(disk->starts() == starts + 2);
  BOOST_TEST(std::filesystem::exists(database() + ".damaged"));
  BOOST_TEST((disk->get("a") == "only in the log"));
  BOOST_TEST(sound_keys().size() >= 2'000 - 3 * kPerPage);
  BOOST_TEST(says(damage_of([&] { disk->get(numbered("k", 512)); }), "fails its checksum"));
  put(numbered("k", 512), "again");
  BOOST_TEST((disk->get(numbered("k", 512)) == "again"));
}

BOOST_AUTO_TEST_CASE(large_values_outlast_a_broken_page_of_their_index) {
  put_many(20, 2'000);
  disk.reset();
  overwrite(database(), 4 * store::kFilePageBytes, std::string(store::kFilePageBytes, '\0'));
  reopen();
  BOOST_TEST(says(damage_of([&] { contents(); }), "are broken"));
  reopen();
  BOOST_TEST(contents().size() == 20U);
}

BOOST_AUTO_TEST_CASE(a_second_salvage_waits_until_the_first_damaged_file_is_moved) {
  put_many(2'000, 500);
  for (const int number : {1'500, 100}) {
    break_pages_with({numbered("k", number)});
    BOOST_TEST(says(damage_of([&] { sound_keys(); }), "are broken"));
    disk.reset();
    if (number == 100) {
      reopen();
      BOOST_TEST(says(damage_of([&] { sound_keys(); }), "are broken"));
      BOOST_TEST(!disk->awaits_salvage());
      disk.reset();
      std::filesystem::rename(database() + ".damaged", root / "first");
    }
    reopen();
  }
  BOOST_TEST(sound_keys().size() > 1'900U);
}

BOOST_AUTO_TEST_CASE(a_file_cut_short_is_refused) {
  put_many(2'000, 100);
  disk.reset();
  std::filesystem::resize_file(database(), 40'960);
  BOOST_TEST(says(refusal(), "blaster.db is damaged"));
}

BOOST_AUTO_TEST_CASE(a_torn_last_commit_is_dropped_whole) {
  commit_five_and_crash();
  overwrite(wal(), file_bytes(wal()).find("value 4"), std::string(512, '\0'));
  reopen();
  BOOST_TEST(contents().size() == 4U);
}

BOOST_AUTO_TEST_CASE(a_tail_of_zeros_or_rubbish_loses_nothing) {
  for (const char filler : {'\0', 'x'}) {
    commit_five_and_crash();
    std::ofstream{wal(), std::ios::app} << std::string(20'000, filler);
    reopen();
    BOOST_TEST(contents().size() == 5U);
  }
}

BOOST_AUTO_TEST_CASE(old_frames_in_a_reused_log_are_no_damage) {
  for (int i = 0; i < 100; ++i) put("k", std::string(100'000, static_cast<char>(i)));
  commit({});
  crash();
  reopen();
  BOOST_TEST(disk->get("k").value().back() == 99);
}

BOOST_AUTO_TEST_CASE(damage_further_back_in_the_log_is_refused_and_preserved) {
  commit_five_and_crash();
  const auto whole = file_bytes(wal());
  const auto value = whole.find("value 1");
  const auto frame = value - (value - 32) % (24 + store::kFilePageBytes);
  for (const auto& [place, reported] : {std::pair{value, frame}, {frame + 8, frame}, {17, 0}}) {
    auto spoiled = whole;
    spoiled[place] ^= 1;
    overwrite(wal(), 0, spoiled);
    BOOST_TEST(says(refusal(), wal() + " is damaged at offset " + std::to_string(reported) + ":"));
    BOOST_TEST((file_bytes(wal()) == spoiled));
  }
}

BOOST_AUTO_TEST_CASE(damage_to_every_later_commit_is_no_torn_tail) {
  commit_five_and_crash();
  auto log = file_bytes(wal());
  for (auto at = log.find("value 2"); at != std::string::npos; at = log.find("value 2")) {
    log[at] = 'V';
  }
  overwrite(wal(), 0, log);
  BOOST_TEST(says(refusal(), wal() + " is damaged"));
}

BOOST_AUTO_TEST_CASE(one_torn_commit_after_another_is_no_damage) {
  for (const int records : {400, 100}) {
    put_many(records, 300);
    crash();
    overwrite(wal(), file_bytes(wal()).find(std::string(300, 'v')), "torn");
    reopen();
    BOOST_TEST(contents().empty());
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
