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
  for (const auto& record : master.disk.memory.records) keys.push_back(record.first);
  return keys;
}

char section_of_key(const std::string& key) { return key.at(prefix_of(key).size()); }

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
  for (const char section : std::string_view{"012345ABEFLMNPQRSTklp"}) {
    BOOST_TEST(sections.contains(section), "no record of section " << section);
  }
}

BOOST_AUTO_TEST_CASE(damage_outside_the_index_of_jobs_does_not_stop_the_start) {
  for (const auto& key : keys_of_a_filled_domain()) {
    if (std::string_view{"012345AEFNPRSTkp"}.find(section_of_key(key)) == std::string_view::npos)
      continue;
    FilledMaster master;
    master.disk.rotten_key = key;
    master.restart();
    BOOST_TEST(code_of(master.call(FilledMaster::on_registry(Op::remove))) == "ok");
    master.expect_life();
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
