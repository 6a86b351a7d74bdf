// Masters whose stores go back in time, with nobody to tell them.

#include "broker/log/leaps.hpp"
#include "test/simulation/sim/stories.hpp"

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

// heron is saved as its run begins, and resumed with its memory and its clocks. Nothing warns it,
// so "3" and "4" get the numbers of "1" and "2", while frodo is cut off.
struct Unwarned : Chain {
  using Chain::Chain;

  void write_what_is_lost() {
    lost = publish_numbers(heron.connect(), "NEWS", "lost", 1, 2);
    cluster.settle();
  }
  void resume() {
    cut_frodo_off();
    heron.kill();
    heron.step_clock(std::chrono::ceil<Millis>(SimCluster{}.now() - cluster.now()));
    heron.resume(saved);
  }
  void write_again() {
    heron.connect().publish("NEWS", "quiet", "3");
    const auto reused = heron.connect().publish("NEWS", "new", "4");
    BOOST_TEST_REQUIRE((reused.log == lost.log && reused.seq == lost.seq));
    heron.connect().publish("NEWS", "new", "5");
  }
  void go_back() {
    resume();
    write_again();
    heal();
  }

  SimNode::Snapshot saved = heron.snapshot();
  Reply lost;
};

std::string after_event(const Event& event) {
  return R"("after":[{)" + field("log", event.log) + R"(,"seq":)" + std::to_string(event.seq) +
         R"(,"time":)" + std::to_string(event.time) + "}]";
}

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

BOOST_FIXTURE_TEST_CASE(a_position_with_a_reused_number_gives_a_reset_at_every_node, Unwarned) {
  auto& before = heron.connect();
  before.subscribe("NEWS");
  write_what_is_lost();
  go_back();
  for (auto* node : {&heron, &frodo, &bilbo, &heron}) {
    auto& fan = node->connect();
    fan.subscribe("NEWS", "", after_event(before.events.back()));
    cluster.settle();
    BOOST_TEST_REQUIRE(!fan.events.empty());
    BOOST_TEST((fan.events[0].reset && fan.events[0].seq == 0));
    BOOST_TEST(words(fan.take()) == "gap 3 4 5");
  }
}

BOOST_FIXTURE_TEST_CASE(a_quiet_subscribers_reused_position_is_found_in_the_store, Unwarned) {
  write_what_is_lost();
  auto& before = heron.connect();
  before.subscribe("NEWS", "quiet", R"("progress":true)");
  go_back();
  publish_numbers(heron.connect(), "NEWS", "new", 6, 50);
  heron.restart();
  auto& fan = frodo.connect();
  fan.subscribe("NEWS", "quiet", after_event(before.events.back()));
  cluster.settle();
  BOOST_TEST(words(fan.take()) == "gap 3");
}

BOOST_FIXTURE_TEST_CASE(slaves_drop_the_values_whose_numbers_have_been_reused, Unwarned) {
  auto& fan = bilbo.connect();
  auto& quiet = bilbo.connect();
  fan.subscribe("NEWS");
  write_what_is_lost();
  quiet.subscribe("NEWS", "quiet");
  cluster.settle();
  go_back();
  BOOST_TEST(words(fan.take()) == "1 2 gap 3 4 5");
  BOOST_TEST(words(quiet.take()) == "gap 3");
  cut_frodo_off();
  cluster.run_for(10s);
  BOOST_TEST(words(fan.get("NEWS")) == "5 3 (stale)");
}

BOOST_AUTO_TEST_CASE(a_stored_mirror_drops_the_values_whose_numbers_have_been_reused) {
  Unwarned story{"", "cluster/mirror=NEWS\n"};
  story.write_what_is_lost();
  story.frodo.stop();
  story.go_back();
  story.frodo.start();
  story.cluster.settle();
  story.cut_frodo_off();
  story.cluster.run_for(10s);
  BOOST_TEST(words(story.frodo.connect().get("NEWS")) == "5 3 (stale)");
}

BOOST_FIXTURE_TEST_CASE(a_durable_subscriber_hears_that_its_numbers_have_been_reused, Unwarned) {
  auto& before = heron.connect("joe");
  before.subscribe("NEWS", "", R"("durable":"d")");
  write_what_is_lost();
  resume();
  heron.connect("joe").subscribe("NEWS", "", R"("durable":"d")");
  write_again();
  auto& back = heron.connect("joe");
  back.subscribe("NEWS", "", R"("durable":"d",)" + after_event(before.events.back()));
  cluster.settle();
  BOOST_TEST(words(back.take()) == "gap 3 4 5");
}

BOOST_FIXTURE_TEST_CASE(a_members_ack_settles_no_message_that_has_reused_its_number, Unwarned) {
  const auto* terms = R"("group":"g","durable":"d")";
  auto& member = frodo.connect("joe");
  member.subscribe("NEWS", "", terms);
  write_what_is_lost();
  resume();
  auto& founder = heron.connect("joe");
  founder.subscribe("NEWS", "", terms);
  founder.close();
  write_again();
  member.call(ack_for(member.events.back()));
  heal();
  BOOST_TEST(words(member.take()) == "1 2 gap 3 4 5");
}

BOOST_FIXTURE_TEST_CASE(positions_with_their_times_give_no_gap_while_history_stands, Chain) {
  auto& first = bilbo.connect();
  first.subscribe("NEWS", "t", R"("progress":true)");
  for (int round = 1; round <= 3; ++round) {
    heron.connect().publish("NEWS", "t", std::to_string(round));
    publish_numbers(heron.connect(), "NEWS", "other", 1, 1001);
    cluster.run_for(3s);
    heron.step_clock(-1h);
    heron.restart();
    cluster.settle();
  }
  int messages = 0;
  for (const auto& event : first.events) {
    messages += event.kind == Event::Kind::message ? 1 : 0;
    BOOST_TEST((event.seq == 0 || event.time != 0));
    for (auto* node : {&heron, &bilbo}) {
      auto& fan = node->connect();
      fan.subscribe("NEWS", "t", after_event(event));
      cluster.settle();
      BOOST_TEST(words(fan.take()) == counting(messages + 1, 3));
    }
  }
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
