#include <random>

#include "config/limits.hpp"
#include "test/support/memory_disk.hpp"
#include "test/unit/store/store_fixture.hpp"

namespace blaster::test {

BOOST_FIXTURE_TEST_SUITE(store_records, StoreFixture)

BOOST_AUTO_TEST_CASE(ranges_that_are_cleared_in_any_order_hide_just_their_keys) {
  std::mt19937 random{7};
  MemoryDisk base;
  for (char key = 'a'; key <= 'z'; ++key) base.records[{key}] = "x";
  for (int round = 0; round < 200; ++round) {
    WriteBatch batch;
    auto expected = base.records;
    for (int count = 0; count < 8; ++count) {
      const auto from = static_cast<char>('a' + random() % 26);
      const KeyRange range{{from}, {static_cast<char>(from + random() % 6)}};
      batch.clear(range);
      std::erase_if(expected, [&](const auto& record) { return range.contains(record.first); });
    }
    const Overlay overlay{base, batch};
    for (const auto& [key, value] : base.records) {
      BOOST_TEST_REQUIRE(overlay.get(key).has_value() == expected.contains(key));
      const auto next = expected.lower_bound(key);
      BOOST_TEST_REQUIRE(overlay.first_key({key, "~"}).value_or("") ==
                         (next == expected.end() ? "" : next->first));
    }
  }
}

BOOST_AUTO_TEST_CASE(random_batches_leave_what_a_map_would_hold) {
  std::mt19937 random{7};
  const auto any_key = [&] {
    return std::string{static_cast<char>(random() % 4 * 80), static_cast<char>(random() % 8 * 36)};
  };
  const std::array<std::size_t, 7> sizes{0, 1, 100, 988, 989, 5'000, 70'000};
  MemoryDisk model;
  for (int round = 0; round < 200; ++round) {
    WriteBatch batch;
    for (auto changes = random() % 8; changes > 0; --changes) {
      const auto kind = random() % 12;
      if (kind == 0) batch.clear({any_key(), any_key()});
      if (kind == 1 || kind == 2) batch.erase(any_key());
      if (kind > 2) {
        batch.put(any_key(), std::string(sizes.at(random() % 7), static_cast<char>(random())));
      }
    }
    model.commit(std::make_shared<WriteBatch>(batch), [] {});
    model.sync_one();
    commit(batch);
    if (round % 50 == 49) reopen();

    BOOST_TEST_REQUIRE((contents() == model.records));
    const auto key = any_key();
    BOOST_TEST_REQUIRE((disk->get(key) == model.get(key)));
    const KeyRange range{any_key(), any_key()};
    auto expected = model.records;
    std::erase_if(expected, [&](const auto& record) { return !range.contains(record.first); });
    BOOST_TEST_REQUIRE((contents(range) == expected));
    const std::vector keys{any_key(), any_key(), any_key(), any_key()};
    expected = model.records;
    std::erase_if(expected, [&](const auto& record) {
      return std::count(keys.begin(), keys.end(), record.first) == 0 ||
             record.second.size() > 5'000;
    });
    BOOST_TEST_REQUIRE((fetch(keys, 5'000) == expected));
  }
}

BOOST_AUTO_TEST_CASE(commits_report_in_order_and_are_readable_by_then) {
  std::vector<int> reported;
  for (int i = 0; i < 300; ++i) {
    auto batch = std::make_shared<WriteBatch>();
    if (i % 3 != 0) batch->put(numbered("k", i), "v");
    disk->commit(batch, [&, i] {
      BOOST_TEST(disk->get(numbered("k", i)).has_value() == (i % 3 != 0));
      reported.push_back(i);
    });
  }
  BOOST_TEST(reported.empty());
  run_until([&] { return reported.size() == 300; });
  BOOST_TEST(std::is_sorted(reported.begin(), reported.end()));
}

BOOST_AUTO_TEST_CASE(a_visitor_may_read_and_keeps_its_own_views) {
  const std::map<std::string, std::string, std::less<>> stored{
      {"a", std::string(9'000, 'a')}, {"b", "small"}, {"c", std::string(9'000, 'c')}};
  for (const auto& [key, value] : stored) put(key, value);
  std::string visited;
  disk->scan({"a", "z"}, [&](std::string_view key, std::string_view value) {
    BOOST_TEST((contents() == stored));
    BOOST_TEST((value == stored.find(key)->second));
    visited += key;
    return key != "b";
  });
  BOOST_TEST(visited == "ab");
}

BOOST_AUTO_TEST_CASE(a_long_key_and_a_huge_value_are_kept) {
  std::string value(20 * kMiB, 'x');
  value.back() = 'y';
  const std::string long_key(3'000, 'k');
  put(long_key, value);
  reopen();
  BOOST_TEST((disk->get(long_key) == value));
}

BOOST_AUTO_TEST_CASE(closing_writes_what_waits_and_reports_nothing) {
  auto batch = std::make_shared<WriteBatch>();
  batch->put("k", "v");
  disk->commit(batch, [] { BOOST_ERROR("reported by a closed store"); });
  disk->fetch({{"k"}, 1, [](Fetched&& /*found*/) { BOOST_ERROR("fetched by a closed store"); }});
  reopen();
  commit({});
  BOOST_TEST((disk->get("k") == "v"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
