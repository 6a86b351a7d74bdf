#include "broker/base/journal.hpp"

#include <boost/test/unit_test.hpp>

#include "test/support/memory_disk.hpp"
#include "test/support/seeded_host.hpp"

namespace blaster::test {
namespace {

struct JournalOnDisk {
  struct SharableDisk : MemoryDisk {
    bool shared() const override { return is_shared; }
    bool is_shared = false;
  };

  void write(char name) {
    journal.put({name}, "");
    await(name);
  }
  void await(char name) {
    journal.after_commit([this, name] { answered += name; });
  }

  SeededHost host{1};
  Loop loop{host};
  SharableDisk disk;
  Journal journal{loop, disk};
  std::string answered;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(group_commit, JournalOnDisk)

BOOST_AUTO_TEST_CASE(answers_come_in_order_and_none_before_its_commit) {
  write('a');
  journal.after_commit([this] { await('d'); });
  loop.run();
  await('b');
  write('c');
  loop.run();
  BOOST_TEST(answered == "");

  disk.sync_one();
  loop.run();
  BOOST_TEST(answered == "ab");
  BOOST_TEST(disk.unsynced() == 1U);
  disk.sync_one();
  loop.run();
  BOOST_TEST(answered == "abcd");
  BOOST_TEST(journal.idle());
}

BOOST_AUTO_TEST_CASE(the_disk_has_the_next_batch_before_the_last_is_answered) {
  std::size_t under_way = 0;
  write('a');
  journal.after_commit([&] { under_way = disk.unsynced(); });
  loop.run();
  write('b');
  disk.sync_one();
  loop.run();
  BOOST_TEST(under_way == 1U);
}

// A leader that hands over ends its journal in the turn in which its last commit is reported.
BOOST_AUTO_TEST_CASE(a_groups_commit_is_answered_as_it_is_reported) {
  disk.is_shared = true;
  write('a');
  loop.run();
  write('b');
  disk.sync_one();
  BOOST_TEST(answered == "a");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
