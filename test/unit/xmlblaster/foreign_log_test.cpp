#include "broker/domain/foreign_log.hpp"

#include <boost/test/unit_test.hpp>

#include "test/support/memory_disk.hpp"
#include "test/support/seeded_host.hpp"

namespace blaster {
namespace {

class ForeignLogRig {
 public:
  ForeignLogRig() { start(); }

  // As after a crash: what is not committed is lost.
  void start() {
    log.reset();
    disk_.restart();
    journal_.emplace(loop_, disk_);
    log.emplace(loop_, *journal_, memory_, "x");
    settle();
  }

  void settle(Millis step = Millis{1}) {
    for (int turn = 0; turn < 4; ++turn) {
      loop_.set_time(loop_.now() + step, loop_.wall_millis() + step.count());
      loop_.run();
      while (disk_.unsynced() > 0) disk_.sync_one();
    }
  }

  void append(const std::string& domain, const std::string& text, bool persistent = true) {
    const Envelope envelope{.op = Op::publish, .domain = domain, .persistent = persistent};
    log->append(Slice::of(BlockBuilder::of({.topic = "t", .payload = text}),
                          std::make_shared<const Envelope>(envelope)),
                [this](const Slice& entry) { shown += entry.front().payload; });
  }

  // The payloads after that position, with a `!` in front if some are missing.
  std::string read(const std::string& domain, Seq after) {
    const auto page = ask(domain, {LogQuery::Kind::entries, after, log->head()});
    BOOST_TEST(page.through == log->head());
    std::string texts = page.gap.through != 0 ? "!" : "";
    for (const auto& entries : page.entries) texts += entries.front().payload;
    return texts;
  }

  Seq position_now(const std::string& domain) {
    settle();
    return ask(domain, {.kind = LogQuery::Kind::locate, .since = loop_.now()}).through;
  }

  Seq verify(Seq position) { return ask("A", {LogQuery::Kind::verify, position}).through; }

  Limits limits;
  std::string shown;

 private:
  LogPage ask(const std::string& domain, const LogQuery& query) {
    return log->read(domain, *Selector::compile({}), query, ForeignLog::kFirstPosition);
  }

  test::SeededHost host_{1};
  Loop loop_{host_};
  test::MemoryDisk disk_;
  LogMemory memory_{limits};
  std::optional<Journal> journal_;

 public:
  std::optional<ForeignLog> log;
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(an_entry_waits_for_the_commit_of_one_before_it, ForeignLogRig) {
  append("A", "a", false);
  settle();
  append("B", "b");
  append("A", "c", false);
  BOOST_TEST(shown == "a");
  settle();
  BOOST_TEST(shown == "abc");
}

BOOST_FIXTURE_TEST_CASE(a_restart_is_a_gap_only_where_entries_were_not_stored, ForeignLogRig) {
  const auto first = log->head();
  append("A", "a");
  append("B", "b", false);
  append("B", "c");
  settle();
  const auto last = log->head();
  start();
  BOOST_TEST(log->head() >= last);
  append("A", "d", false);
  settle();
  BOOST_TEST(read("A", first) == "ad");
  BOOST_TEST(read("B", first) == "!c");
}

BOOST_FIXTURE_TEST_CASE(a_position_from_a_lost_history_is_not_taken_for_its_own, ForeignLogRig) {
  append("A", "a");
  settle();
  const auto copied_at = log->head();
  start();
  append("A", "b");
  settle();
  const auto own = log->head();
  for (int run = 0; run < 2; ++run, start()) {
    BOOST_TEST(verify(copied_at) == copied_at);
    BOOST_TEST(verify(copied_at + 1) == copied_at);
    BOOST_TEST(verify(own) == own);
  }
}

BOOST_FIXTURE_TEST_CASE(a_busy_domain_does_not_push_out_a_quiet_one, ForeignLogRig) {
  limits.log_messages = 2;
  const auto first = log->head();
  append("quiet", "q");
  for (const auto* text : {"a", "b", "c", "d"}) append("busy", text);
  settle();
  start();
  BOOST_TEST(read("quiet", first) == "q");
  BOOST_TEST(read("busy", first) == "!cd");
}

BOOST_FIXTURE_TEST_CASE(entries_go_at_the_logs_maximum_age, ForeignLogRig) {
  limits.log_millis = 1000;
  const auto first = log->head();
  append("A", "a");
  append("A", "b", false);
  settle();
  BOOST_TEST(read("A", first) == "ab");
  settle(Millis{1000});
  BOOST_TEST(read("A", first) == "!");
}

BOOST_FIXTURE_TEST_CASE(a_loss_is_a_gap_for_earlier_readers_only, ForeignLogRig) {
  append("A", "a");
  const auto before = position_now("A");
  log->add_loss();
  const auto after = position_now("A");
  append("A", "b");
  settle();
  BOOST_TEST(read("A", before) == "!b");
  BOOST_TEST(read("A", after) == "b");
}

}  // namespace blaster
