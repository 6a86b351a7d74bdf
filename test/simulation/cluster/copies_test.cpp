// Edges whose disks go back in time or are cloned, and nodes that share an id.

#include "broker/domain/high_water_marks.hpp"
#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

std::ptrdiff_t lines_with(const SimNode& node, std::string_view text) {
  return std::ranges::count_if(node.log_lines,
                               [&](const auto& line) { return line.find(text) != line.npos; });
}

struct HeardChain : Chain {
  HeardChain() { fan.subscribe("NEWS"); }

  std::string publish(SimNode& node, int from, int to) {
    return publish_numbers(node.connect(), "NEWS", "t", from, to).state.value_or("refused");
  }
  // bilbo goes back to `saved`, and publishes into a connection that it does not know is dead.
  void publish_unheard_after(const SimNode::Snapshot& saved, int from, int to, bool crashes) {
    bilbo.resume(saved);
    cluster.settle();
    cluster.network.silence(bilbo, frodo);
    BOOST_TEST(publish(bilbo, from, to) == "queued");
    if (crashes) bilbo.restart();
    cluster.network.cut(bilbo, frodo);
    heal();
  }

  SimClient& fan = heron.connect();
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(copies, HeardChain)

BOOST_AUTO_TEST_CASE(a_rolled_back_edge_is_heard) {
  publish(bilbo, 1, 5);
  const auto copy = bilbo.snapshot();
  for (int run = 0; run < 3; ++run) {
    bilbo.restart();
    publish(bilbo, 6 + run * 5, 10 + run * 5);
    cluster.settle();
  }
  bilbo.roll_back(copy);
  cluster.settle();
  BOOST_TEST(publish(bilbo, 21, 30) == "committed");
  BOOST_TEST(words(fan.take()) == counting(1, 30));
}

BOOST_AUTO_TEST_CASE(the_backlog_in_a_copy_arrives_once_and_before_what_is_new) {
  cut_frodo_off();
  publish(frodo, 1, 10);
  frodo.restart();
  publish(frodo, 11, 20);
  const auto copy = frodo.snapshot();
  frodo.roll_back(copy);
  publish(frodo, 21, 30);
  heal();
  frodo.roll_back(copy);
  publish(frodo, 31, 40);
  cluster.settle();
  BOOST_TEST(words(fan.take()) == counting(1, 40));
  BOOST_TEST(outbox_rows(frodo) == 0U);
}

BOOST_AUTO_TEST_CASE(the_backlog_in_a_copy_arrives_once_after_two_months_of_daily_restarts) {
  cut_frodo_off();
  publish(frodo, 1, 10);
  const auto copy = frodo.snapshot();
  heal();
  for (int number = 11; number <= 70; ++number) {
    heron.step_clock(std::chrono::days{1});
    frodo.restart();
    cluster.run_for(500ms);
    publish(frodo, number, number);
  }
  frodo.roll_back(copy);
  cluster.settle();
  publish(frodo, 71, 71);
  BOOST_TEST(words(fan.take()) == counting(1, 71));
}

BOOST_AUTO_TEST_CASE(edges_from_one_image_are_all_heard) {
  publish(frodo, 1, 5);
  auto& golan = cluster.add("golan", frodo.properties);
  const auto image = frodo.snapshot();
  frodo.roll_back(image);
  golan.roll_back(image);
  cluster.settle();
  publish(frodo, 6, 10);
  publish(golan, 11, 15);
  BOOST_TEST(words(fan.take()) == counting(1, 15));
}

BOOST_AUTO_TEST_CASE(a_machine_that_is_resumed_with_its_memory_is_heard_each_time) {
  const auto saved = bilbo.snapshot();
  publish(bilbo, 1, 20);
  for (const int from : {21, 31}) {
    bilbo.resume(saved);
    cluster.settle();
    BOOST_TEST(publish(bilbo, from, from + 9) == "committed");
  }
  BOOST_TEST(words(fan.take()) == counting(1, 40));
  BOOST_TEST(bilbo.logged("does not remember"));
}

BOOST_AUTO_TEST_CASE(a_resumed_machine_is_heard_after_writing_more_into_its_dead_connection) {
  for (const bool crashes : {false, true}) {
    HeardChain story;
    const auto saved = story.bilbo.snapshot();
    story.publish(story.bilbo, 1, 20);
    story.heron.restart();
    story.publish_unheard_after(saved, 21, 50, crashes);
    auto& reader = story.heron.connect();
    reader.subscribe("NEWS", "", R"("initial":false,"since":1000000)");
    story.cluster.settle();
    BOOST_TEST(words(reader.take()) == counting(1, 50));
  }
}

BOOST_AUTO_TEST_CASE(a_resumed_machine_is_heard_even_if_it_writes_the_same_again) {
  for (const bool crashes : {false, true}) {
    HeardChain story;
    const auto saved = story.bilbo.snapshot();
    story.publish(story.bilbo, 1, 3);
    story.publish_unheard_after(saved, 1, 5, crashes);
    BOOST_TEST(words(story.fan.take()) == "1 2 3 1 2 3 4 5");
  }
}

BOOST_AUTO_TEST_CASE(a_resumed_machine_is_heard_even_if_the_write_at_the_mark_has_expired) {
  const auto saved = frodo.snapshot();
  publish(frodo, 1, 2);
  frodo.resume(saved);
  cluster.settle();
  cluster.network.silence(frodo, heron);
  auto& client = frodo.connect();
  client.send(publish_request("NEWS", "t", "3"));
  client.send("publish", R"("domain":"NEWS","topic":"u","data":"brief","ttl":1000)");
  publish(frodo, 4, 4);
  cut_frodo_off();
  cluster.settle();
  heal();
  BOOST_TEST(words(fan.take()) == counting(1, 4));
}

BOOST_AUTO_TEST_CASE(a_resumed_machines_backlog_keeps_its_new_name_through_a_crash) {
  const auto saved = frodo.snapshot();
  publish(frodo, 1, 2000);
  cut_frodo_off();
  frodo.resume(saved);
  BOOST_TEST(publish(frodo, 2001, 3000) == "queued");
  cluster.network.line(frodo, heron).bytes_per_second = 20'000;
  cluster.network.heal();
  cluster.run_until([&] { return fan.events.size() > 2000; });
  BOOST_TEST_REQUIRE(fan.events.size() < 3000U);
  frodo.crash();
  frodo.start();
  cluster.run_for(20s);
  BOOST_TEST(words(fan.take()) == counting(1, 3000));
}

BOOST_AUTO_TEST_CASE(restarts_leave_the_master_a_bounded_number_of_marks) {
  publish(bilbo, 1, 1);
  for (int run = 2; run <= 100; ++run) {
    run % 10 == 0 ? frodo.wipe() : frodo.kill();
    frodo.start();
    if (run == 50) heron.restart();
    cluster.run_for(500ms);
    BOOST_TEST(publish(frodo, run, run) == "committed");
  }
  heron.step_clock(std::chrono::days{91});
  frodo.restart();
  cluster.settle();
  publish(frodo, 101, 101);
  const auto marks = starting_with(domain_prefix({"NEWS"}) + section::kHighWaterMarks);
  BOOST_TEST(heron.disk->count(marks) == HighWaterMarks::kMarksPerSender + 1);
}

BOOST_AUTO_TEST_CASE(of_two_edges_with_one_id_the_first_keeps_the_link_and_both_ends_say_why) {
  auto& twin = cluster.add("twin", frodo.properties);
  twin.id = "frodo";
  twin.restart();
  cluster.run_for(5s);
  const auto logged = heron.log_lines.size() + frodo.log_lines.size() + twin.log_lines.size();
  cluster.run_for(120s);
  BOOST_TEST(heron.log_lines.size() + frodo.log_lines.size() + twin.log_lines.size() == logged);
  BOOST_TEST(lines_with(heron, "two nodes have the id frodo") == 1);
  BOOST_TEST(lines_with(twin, "two nodes have the id frodo") == 1);
  BOOST_TEST(heron.status().links->front().problem.value().starts_with("two nodes"));
  BOOST_TEST(publish(frodo, 1, 5) == "committed");
  BOOST_TEST(publish(twin, 6, 10) == "queued");

  frodo.kill();
  cluster.settle();
  BOOST_TEST(words(fan.take()) == counting(1, 10));
}

BOOST_AUTO_TEST_CASE(a_flapping_link_is_logged_a_few_times_and_again_once_it_is_steady) {
  for (int flap = 0; flap < 100; ++flap) {
    cut_frodo_off();
    heal();
  }
  BOOST_TEST(lines_with(frodo, "link to heron is down") == 4);
  BOOST_TEST(lines_with(frodo, "keeps breaking") == 1);
  cluster.run_for(60s);
  BOOST_TEST(frodo.log_lines.back() == "the link to heron is up");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
