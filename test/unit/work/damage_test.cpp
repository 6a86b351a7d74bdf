#include <boost/test/unit_test.hpp>

#include "test/unit/work/master.hpp"

namespace blaster::test {
namespace {

// A domain with a record of every kind, and the requests that could read them.
struct FilledMaster : Master {
  FilledMaster() {
    limits.message_bytes = 1000;
    for (std::uint64_t number = 1; number <= 4; ++number) write(forwarded(number));
    write(job_write("t", "value", 0, {.dedupe = "~0123456789abcdef~1", .publish = true}));
    write(job_write("t", "letter", 0, {.ttl = 5000, .to = "ann"}));
    enqueue("q", "short-lived", -1, {.ttl = 5000});
    enqueue("q", "delayed", 0, {.delay = 5000});
    finished = enqueue("q", "finished", 9);
    call(with(on_receipt(Op::done, pull_one("q").receipt), &Request::data, "result"));
    enqueue("q", "at once", -2, {.key = "k", .unique = "u"});
    call(schedule());
    call(with(on_queue(Op::buckets, "b"), &Request::count, 2));
    call(with(on_queue(Op::open_durable, ""), &Request::durable, "d"), caller);
    receipts.push_back(*call(election(), caller).receipt);
    for (const auto& job : pull("q", 2, 2000, caller)) receipts.push_back(*job.receipt);
    call(on_receipt(Op::fail, receipts.back()));
    receipts.push_back(*pull_one("b", 2000, caller).receipt);
    call(with(on_registry(Op::register_ids), &Request::ephemeral, true), caller);
    for (const auto& job : peek("q", "ready")) jobs.push_back(job.job);
  }

  // The last is a repeat of the first, and the third is refused.
  static Slice forwarded(std::uint64_t number) {
    const auto key = "k" + std::to_string(number % 3);
    auto slice = job_write("q", std::string(number == 3 ? 2000 : 1, 'x'), 0, {.dedupe = key});
    slice.write_id = {7, number};
    return slice;
  }
  static Request schedule() {
    auto request = with(on_queue(Op::schedule, "q"), &Request::name, "s");
    request.every = 30'000;
    request.data = "tick";
    return request;
  }
  static Request election() {
    return with(with(on_queue(Op::elect, ""), &Request::name, "e"), &Request::candidate, "ann");
  }
  static Request on_registry(Op op) {
    auto request = with(on_queue(op, ""), &Request::registry, "r");
    request.set = "s";
    request.ids = {"a", "b"};
    request.where = Where{.set = "s"};
    request.force = true;
    return request;
  }

  std::vector<Request> requests() const {
    std::vector<Request> all{election(), on_queue(Op::inbox, ""), schedule(),
                             on_queue(Op::result, "q", finished),
                             with(on_queue(Op::purge, "q"), &Request::state, "ready")};
    for (const auto op : {Op::register_ids, Op::unregister_ids, Op::query, Op::remove}) {
      all.push_back(on_registry(op));
    }
    for (const auto* kind : {"queues", "registries", "elections", "durables"}) {
      all.push_back(with(on_queue(Op::list, ""), &Request::kind, kind));
    }
    for (const auto op : {Op::open_durable, Op::ack, Op::drop_durable, Op::erase}) {
      all.push_back(with(with(on_queue(op, ""), &Request::durable, "d"), &Request::topic, "t"));
    }
    for (const auto op : {Op::pull, Op::peek, Op::stats, Op::retry, Op::configure, Op::remove}) {
      for (const auto* queue : {"q", "b"}) {
        all.push_back(with(with(on_queue(op, queue), &Request::force, true), &Request::max, 9));
      }
    }
    for (const auto op : {Op::done, Op::fail, Op::extend}) {
      for (const auto& receipt : receipts) all.push_back(on_receipt(op, receipt));
    }
    for (const auto op : {Op::modify, Op::cancel, Op::peek, Op::retry}) {
      all.push_back(with(on_queue(op, "q", jobs.at(0)), &Request::data, "new"));
    }
    return all;
  }

  // Then every timer falls due, and the domain must still serve.
  void expect_life() {
    disconnect(caller);
    pass(70'000);
    enqueue("fresh", "sound");
    BOOST_TEST(payloads(pull("fresh")) == "sound");
  }

  const Caller caller{"ann", 1, 1};
  Names receipts;
  Names jobs;
  std::string finished;
};

Names keys_of_a_filled_domain() {
  const FilledMaster master;
  Names keys;
  for (const auto& record : master.disk.records) keys.push_back(record.first);
  return keys;
}

char section_of_key(const std::string& key) { return key.at(prefix_of(key).size()); }

struct RottingMaster : Master {
  // In the section's first record.
  void restart_with_damage(char section) {
    const auto& records = disk.records;
    disk.rotten_key = std::ranges::find(records, section, [](const auto& record) {
                        return section_of_key(record.first);
                      })->first;
    host.lines.clear();
    restart();
    settle();
    BOOST_TEST(!host.lines.empty());
    disk.rotten_key.clear();
  }
};

}  // namespace

BOOST_AUTO_TEST_SUITE(damage)

BOOST_AUTO_TEST_CASE(no_op_or_timer_is_stopped_by_a_damaged_record_of_any_kind) {
  const auto requests = FilledMaster{}.requests();
  std::set<char> sections;
  for (const auto& key : keys_of_a_filled_domain()) {
    sections.insert(section_of_key(key));
    for (std::size_t at = 0; at <= requests.size(); ++at) {
      BOOST_TEST_CHECKPOINT("section " << section_of_key(key) << ", request " << at);
      FilledMaster master;
      master.restart();  // Empties the caches.
      master.disk.rotten_key = key;
      if (at < requests.size()) {
        master.call(requests[at], master.caller);
      } else {
        for (std::uint64_t number = 1; number <= 5; ++number)
          master.write(master.forwarded(number));
      }
      master.expect_life();
    }
  }
  for (const char section : std::string_view{"012345ABCEFLMNPQRSTklp"}) {
    BOOST_TEST(sections.contains(section), "no record of section " << section);
  }
}

BOOST_AUTO_TEST_CASE(no_damaged_record_stops_the_start_or_any_op_after_it) {
  const auto requests = FilledMaster{}.requests();
  for (const auto& key : keys_of_a_filled_domain()) {
    BOOST_TEST_CHECKPOINT("section " << section_of_key(key));
    FilledMaster master;
    master.disk.rotten_key = key;
    master.restart();
    for (const auto& request : requests) master.call(request, master.caller);
    BOOST_TEST(outcome(master.call(FilledMaster::on_registry(Op::remove))) == "ok");
    master.expect_life();
  }
}

BOOST_FIXTURE_TEST_CASE(counters_and_settings_come_from_their_copies, RottingMaster) {
  call(with(on_queue(Op::configure, "q"), &Request::max_attempts, 7));
  for (const auto* data : {"1", "2"}) enqueue("q", data, 0, {.key = "k"});
  enqueue("q", "late", 0, {.delay = 20'000});
  const auto held = pull_one("q");
  pass(10'000);
  restart_with_damage('M');
  restart_with_damage('Q');
  BOOST_TEST(*call(on_queue(Op::configure, "q")).max_attempts == 7);
  enqueue("q", "3", 9, {.key = "k"});
  BOOST_TEST(pull("q", 9).empty());
  BOOST_TEST(outcome(call(on_receipt(Op::done, held.receipt))) == "ok");
  pass(10'001);
  BOOST_TEST(payloads(pull("q", 9)) == "2 late");
}

BOOST_FIXTURE_TEST_CASE(the_jobs_of_a_damaged_page_are_dead_and_can_be_retried, RottingMaster) {
  for (int job = 0; job < 300; ++job) {
    add(job_write("q", std::to_string(job), 0, {.key = job % 100 == 1 ? "k" : ""}));
  }
  const auto held = pull_one("q");
  restart_with_damage('B');
  restart();
  BOOST_TEST(outcome(call(on_receipt(Op::done, held.receipt))) == "ok");
  BOOST_TEST(peek("q", "dead").at(0).data == "1");
  BOOST_TEST(peek("q", "dead").at(0).reason->find("damaged") != std::string::npos);
  BOOST_TEST(pull("q", 999).size() == 172U);  // The key's turn has gone on to job 201.
  BOOST_TEST(*call(on_queue(Op::retry, "q")).retried == 127);
  BOOST_TEST(pull("q", 999).size() == 125U);  // Jobs 1 and 101 wait for it.
}

BOOST_FIXTURE_TEST_CASE(a_damaged_page_loses_no_bucket_and_no_new_job, RottingMaster) {
  call(with(on_queue(Op::buckets, "b"), &Request::count, 200));
  restart_with_damage('B');
  BOOST_TEST(pull("b", 999).size() == 200U);
  call(with(on_queue(Op::remove, "b"), &Request::force, true));
  enqueue("q", "first");
  call(on_receipt(Op::done, pull_one("q").receipt));
  enqueue("q", "shares a record");
  restart_with_damage('B');
  BOOST_TEST(payloads(peek("q", "dead")) == "shares a record");
}

BOOST_FIXTURE_TEST_CASE(a_lost_change_leaves_each_key_one_turn, RottingMaster) {
  for (const auto* data : {"1", "2", "3"}) enqueue("q", data, 0, {.key = "k"});
  for (const auto* data : {"a", "b", "c", "d"}) enqueue("q", data, -1, {.delay = 99'000});
  call(on_queue(Op::cancel, "q", peek("q", "ready").at(0).job));
  const auto held = pull_one("q");
  restart_with_damage('L');
  BOOST_TEST(pull("q", 9).empty());
  call(on_receipt(Op::done, held.receipt));
  BOOST_TEST(payloads(pull("q", 9)) == "1");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
