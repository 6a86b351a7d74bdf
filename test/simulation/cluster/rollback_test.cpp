// Masters whose stores go back in time, with nobody to tell them.

#include "broker/log/leaps.hpp"
#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

// Each seed draws other leaps, so that lost positions lie both behind the new head and beyond it.
constexpr std::uint64_t kRollbackSeeds = 12;

using Records = decltype(MemoryDisk::records);

void put_back(SimNode& node, const Records& copy) {
  node.kill();
  node.disk->records = copy;
  node.start();
}

// heron has published "kept", been copied, published "lost", and been put back.
struct RolledBack : Chain {
  explicit RolledBack(std::uint64_t seed) {
    for (auto draws = seed; draws > 0; --draws) cluster.below(2);
    heron.connect().publish("NEWS", "a", "kept");
    copy = heron.disk->records;
    if (seed % 3 != 0) heron.restart();  // Or else the copy was of a running node.
    cluster.settle();
  }
  Reply lose() { return heron.connect().publish("NEWS", "b", "lost"); }
  void go_back() {
    put_back(heron, copy);
    publish_numbers(heron.connect(), "NEWS", "c", 1, 3);
  }

  Records copy;
};

// Memory cannot be copied, but a seed replays. So two such runs are one machine up to its snapshot:
// the first goes on to what is lost, and the second is the machine as it is resumed.
struct Saved : OneNode {
  Saved() { client.publish("", "a", "kept"); }

  std::string resumed_from(const Reply& position) {
    auto& fan = node.connect();
    fan.subscribe("", "", after(position));
    cluster.settle();
    return words(fan.take());
  }
};

Reply lost_with_memory() { return publish_numbers(Saved{}.client, "", "b", 1, 2); }

}  // namespace

BOOST_AUTO_TEST_SUITE(rollback)

BOOST_FIXTURE_TEST_CASE(a_copy_from_before_the_first_job_gives_out_no_id_again, OneNode) {
  client.publish("NEWS", "a", "kept");
  const auto copy = node.disk->records;
  const auto first_job = [&] {
    return node.connect().call("enqueue", R"("domain":"NEWS","queue":"q","data":"x")").job;
  };
  std::set ids{first_job()};
  for (int run = 0; run < 2; ++run) {
    put_back(node, copy);
    ids.insert(first_job());
  }
  BOOST_TEST(ids.size() == 3U);
}

BOOST_AUTO_TEST_CASE(a_position_in_a_lost_history_gives_a_reset_at_every_node) {
  for (std::uint64_t seed = 0; seed < kRollbackSeeds; ++seed) {
    RolledBack story{seed};
    const auto lost = story.lose();
    put_back(story.heron, story.copy);
    story.bilbo.connect().subscribe("NEWS");  // Its mirror follows the log across the leap.
    story.cluster.settle();
    publish_numbers(story.heron.connect(), "NEWS", "c", 1, 3);
    for (auto* node : {&story.heron, &story.frodo, &story.bilbo}) {
      auto& fan = node->connect();
      fan.subscribe("NEWS", "", after(lost));
      story.cluster.settle();
      BOOST_TEST_REQUIRE(!fan.events.empty());
      BOOST_TEST((fan.events[0].reset && fan.events[0].seq == 0));
      BOOST_TEST(words(fan.take()) == "gap kept 1 2 3");
    }
  }
}

BOOST_AUTO_TEST_CASE(slaves_drop_the_values_that_their_master_has_lost) {
  for (std::uint64_t seed = 0; seed < kRollbackSeeds; ++seed) {
    RolledBack story{seed};
    auto& fan = story.bilbo.connect();
    fan.subscribe("NEWS");
    story.lose();
    story.cluster.settle();
    story.cut_frodo_off();
    story.go_back();
    story.heal();
    story.heron.connect().publish("NEWS", "c", "4");
    story.cluster.settle();
    BOOST_TEST(words(fan.take()) == "kept lost gap kept 1 2 3 4");
    story.cut_frodo_off();
    story.cluster.run_for(10s);
    BOOST_TEST(words(fan.get("NEWS")) == "kept 4 (stale)");
  }
}

BOOST_FIXTURE_TEST_CASE(a_durable_subscriber_hears_that_what_it_saw_is_lost, OneNode) {
  client.subscribe("", "", R"("durable":"d")");
  const auto copy = node.disk->records;
  const auto lost = client.publish("", "t", "lost");
  put_back(node, copy);
  auto& back = node.connect("joe");
  publish_numbers(back, "", "t", 1, 3);
  back.subscribe("", "", R"("durable":"d",)" + after(lost));
  cluster.settle();
  BOOST_TEST(words(back.take()) == "gap 1 2 3");
  const auto ack = R"("sub":"s","log":")" + lost.log.value() + R"(","seq":)";
  BOOST_TEST(outcome(back.call("ack", ack + std::to_string(lost.seq.value()))) == "bad_request");
}

BOOST_FIXTURE_TEST_CASE(a_log_that_was_begun_after_the_copy_is_not_begun_again, OneNode) {
  const auto copy = node.disk->records;
  const auto lost = client.publish("", "t", "lost");
  put_back(node, copy);
  auto& fan = node.connect();
  publish_numbers(fan, "", "t", 1, 3);
  fan.subscribe("", "", after(lost));
  cluster.settle();
  BOOST_TEST(words(fan.take()) == "gap 3");
}

BOOST_FIXTURE_TEST_CASE(ordinary_restarts_give_no_gap_and_write_nothing_by_themselves, Chain) {
  auto& fan = bilbo.connect();
  fan.subscribe("NEWS");
  const auto first = heron.connect().publish("NEWS", "t", "1");
  for (int number = 2; number <= 6; ++number) {
    const auto before = heron.disk->records;
    heron.restart();
    cluster.settle();
    BOOST_TEST((heron.disk->records == before));
    heron.connect().publish("NEWS", "t", std::to_string(number));
  }
  auto& late = bilbo.connect();
  late.subscribe("NEWS", "", after(first));
  cluster.settle();
  BOOST_TEST(words(fan.take()) == counting(1, 6));
  BOOST_TEST(words(late.take()) == counting(2, 6));
}

BOOST_FIXTURE_TEST_CASE(a_resumed_master_whose_wall_clock_is_put_right_reuses_no_position, Saved) {
  node.step_clock(1min);
  publish_numbers(client, "", "c", 1, 3);
  BOOST_TEST(resumed_from(lost_with_memory()) == "gap kept 1 2 3");
}

BOOST_FIXTURE_TEST_CASE(a_resumed_master_whose_clocks_both_jump_reuses_no_position, Saved) {
  node.freeze(30s);
  publish_numbers(client, "", "c", 1, 3);
  BOOST_TEST(resumed_from(lost_with_memory()) == "gap kept 1 2 3");
}

BOOST_FIXTURE_TEST_CASE(one_lost_position_warns_a_resumed_master_for_all_who_come_later, Saved) {
  const auto lost = lost_with_memory();
  BOOST_TEST(resumed_from(lost) == "gap kept");
  publish_numbers(client, "", "c", 1, 3);
  BOOST_TEST(resumed_from(lost) == "gap kept 1 2 3");
}

BOOST_AUTO_TEST_CASE(a_master_that_is_resumed_twice_from_one_snapshot_reuses_no_position) {
  for (const auto* domain : {"", "BEGUN_SINCE"}) {
    Saved first;
    first.node.step_clock(1min);
    const auto lost = first.client.publish(domain, "b", "lost");
    Saved second;
    second.node.step_clock(2min);
    const auto next = second.client.publish(domain, "b", "new");
    BOOST_TEST((next.log != lost.log || next.seq != lost.seq));
  }
}

BOOST_FIXTURE_TEST_CASE(a_step_of_the_masters_clock_gives_nobody_a_gap, Chain) {
  auto& fan = bilbo.connect();
  fan.subscribe("NEWS");
  auto& publisher = heron.connect();
  const auto first = publisher.publish("NEWS", "t", "1");
  for (int number = 2; number <= 6; ++number) {
    heron.step_clock(number % 2 == 0 ? 1h : -1h);
    auto request = publish_request("NEWS", "t", std::to_string(number));
    request.persistent = number % 3 == 0;
    publisher.call(request);
  }
  auto& late = bilbo.connect();
  late.subscribe("NEWS", "", after(first));
  cluster.settle();
  BOOST_TEST(words(fan.take()) == counting(1, 6));
  BOOST_TEST(words(late.take()) == counting(2, 6));
}

BOOST_AUTO_TEST_CASE(a_million_average_leaps_stay_within_javascripts_numbers) {
  Seq seq = 0;
  for (int start = 0; start < 1'000'000; ++start) {
    seq = Leaps::draw(seq, ((Seq{1} << 53) - seq) >> 17).to;
  }
  BOOST_TEST(seq < Seq{1} << 53);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
