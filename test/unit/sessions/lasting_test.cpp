#include <boost/test/unit_test.hpp>

#include "broker/base/keys.hpp"
#include "broker/core/broker.hpp"
#include "broker/session/lasting/sessions.hpp"
#include "test/support/memory_disk.hpp"
#include "test/support/seeded_host.hpp"
#include "test/support/seeds.hpp"

namespace blaster::test {
namespace {

struct Device final : SessionClient {
  void reply(const Reply& /*reply*/) override {}
  void notify(const Event& /*event*/) override {}
  bool congested() const override { return false; }
  void pause(bool /*paused*/) override {}
  void dismiss(const Error& reason) override { dismissed = reason.code; }
  void queued() override {}
  void forward(const Feed& /*feed*/, const Delivery& delivery) override {
    for (std::uint32_t at = 0; at < delivery.messages.count; ++at) {
      forwarded.push_back(delivery.messages[at].data());
    }
  }

  Names forwarded;
  std::optional<Code> dismissed;
};

// One node that can crash, and the sessions of a made-up protocol.
struct SessionNode {
  explicit SessionNode(std::uint64_t seed = 1) : host{seed} { start(); }

  void start() {
    broker.emplace(loop, disk, nullptr, *parse_config("cluster.node.id=heron", "test"),
                   Policy{{}, {}});
    run();
  }
  void crash(std::size_t reached = 0) {
    broker.reset();
    disk.restart(reached);
    start();
  }
  void turn(Millis step) {
    loop.set_time(loop.now() + step, loop.wall_millis() + step.count());
    loop.run();
  }
  void run(Millis step = Millis{1}) {
    for (int turns = 0; turns < 12; ++turns) {
      turn(turns == 0 ? step : Millis{1});
      while (disk.unsynced() > 0) disk.sync_one();
    }
  }

  Session* find(const std::string& name) { return broker->sessions().find("test", name); }
  Session& connect(const std::string& name, Device& device, Millis linger = Session::kForever) {
    auto& session = *broker->sessions().open("test", name, {"joe"}, false)->session;
    session.set_linger(linger);
    if (linger > Millis{0}) session.store();
    session.attach(device);
    return session;
  }
  Fault subscribe(Session& session, Tracking tracking = Tracking::persistent) {
    Fault outcome = Error{Code::timeout, "no answer"};
    session.subscribe({.name = "feed", .tracking = tracking}, {.domain = "", .topic = "t"},
                      [&](const Fault& fault) { outcome = fault; });
    run();
    return outcome;
  }
  void publish(const std::string& data, bool persistent = true) {
    Request request{.op = Op::publish, .topic = "t", .data = data, .persistent = persistent};
    Device nobody;
    broker->open_connection(nobody, {"sue"})->request(request);
  }
  // Each number to a topic of its own, as if in one read.
  void publish_block(std::size_t count) {
    Device nobody;
    const auto connection = broker->open_connection(nobody, {"sue"});
    for (std::size_t number = 0; number < count; ++number) {
      const auto text = std::to_string(number);
      connection->write({.op = Op::publish, .topic = text, .payload = text, .persistent = true});
    }
    connection->flush();
    run();
  }
  // Acknowledges all that comes.
  Names take(Session& session) {
    Names got;
    for (run(); session.queue().next() != nullptr; run()) {
      while (const auto* next = session.queue().next()) {
        got.push_back(next->message.front().data());
        session.acknowledge(next->number);
      }
    }
    return got;
  }
  std::size_t session_bytes() const {
    std::size_t bytes = 0;
    for (const auto& [key, value] : disk.records) bytes += key.starts_with('s') ? value.size() : 0;
    return bytes;
  }

  Device one;
  Device other;
  SeededHost host;
  Loop loop{host};
  MemoryDisk disk;
  std::optional<Broker> broker;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(lasting, SessionNode)

BOOST_AUTO_TEST_CASE(a_new_client_takes_over_and_gets_what_was_not_acknowledged) {
  auto& session = connect("a", one);
  subscribe(session);
  publish("fleeting", false);
  publish("kept");
  run();
  session.queue().note_sent(*session.queue().next());
  BOOST_TEST(&connect("a", other) == &session);
  BOOST_TEST((one.dismissed == Code::conflict));
  BOOST_TEST(one.forwarded == Names{"fleeting"});
  BOOST_TEST(take(session) == Names{"kept"});
}

BOOST_AUTO_TEST_CASE(the_queue_keeps_its_order_whichever_deliveries_leave) {
  using enum Pending::State;
  auto& session = connect("a", one, Millis{0});
  auto& queue = session.queue();
  std::map<std::uint64_t, Pending::State> model;
  const auto move_all = [&](Pending::State from, Pending::State to) {
    for (auto& [number, state] : model) state = state == from ? to : state;
  };
  for (int step = 0; step < 2000; ++step) {
    const auto choice = host.random() % 20;
    if (choice < 7 || model.empty()) {
      session.push({.message = message_in({.topic = "t"})});
      model[queue.last_number()] = waiting;
    } else if (choice < 14) {
      const auto leaves = std::next(model.begin(), static_cast<int>(host.random() % model.size()));
      session.acknowledge(model.extract(leaves).key());
    } else if (const auto* next = queue.next(); next != nullptr && choice < 18) {
      choice < 17 ? queue.note_sent(*next) : queue.set_aside(*next);
      model[next->number] = choice < 17 ? sent : set_aside;
    } else if (choice == 18) {
      queue.recall();
      move_all(sent, recalled);
    } else {
      queue.restore();
      move_all(set_aside, waiting);
      session.set_shape({.by_priority = step % 2 == 0});
    }
    std::vector<std::uint64_t> expected;
    for (const auto wanted : {recalled, waiting}) {
      for (const auto& [number, state] : model) {
        if (state == wanted) expected.push_back(number);
      }
    }
    std::vector<std::uint64_t> found;
    queue.visit_waiting([&](const Pending& pending) {
      found.push_back(pending.number);
      return true;
    });
    BOOST_REQUIRE(found == expected);
    BOOST_REQUIRE(queue.waiting() == expected.size() && queue.size() == model.size());
    BOOST_REQUIRE(queue.next() == (expected.empty() ? nullptr : queue.find(expected.front())));
  }
}

BOOST_AUTO_TEST_CASE(the_will_and_the_linger_run_on_across_a_restart) {
  subscribe(connect("watcher", other));
  auto& session = connect("a", one, Millis{9000});
  session.set_will({.topic = "t", .payload = "gone", .persistent = true}, Millis{5000});
  session.detach();
  run(Millis{3000});
  crash();
  BOOST_TEST(take(*find("watcher")).empty());
  run(Millis{3000});
  BOOST_TEST(take(*find("watcher")) == Names{"gone"});
  BOOST_TEST(find("a") != nullptr);
  run(Millis{3000});
  crash();
  BOOST_TEST(find("a") == nullptr);
  BOOST_TEST(take(*find("watcher")).empty());
}

BOOST_AUTO_TEST_CASE(subscribing_again_keeps_the_backlog_and_repeats_the_value) {
  auto& session = connect("a", one);
  session.set_shape({.max_entries = 1});
  subscribe(session);
  for (const auto* data : {"1", "2", "3"}) publish(data);
  run();
  BOOST_TEST(!subscribe(session));
  auto got = take(session);
  std::ranges::sort(got);
  BOOST_TEST(got == (Names{"1", "2", "3", "3"}));
}

BOOST_AUTO_TEST_CASE(a_crash_among_the_initial_values_repeats_none) {
  constexpr std::size_t kValues = 3000;
  publish_block(kValues);
  auto& session = connect("a", one);
  session.set_shape({.max_entries = 1});
  session.subscribe({.name = "feed", .tracking = Tracking::persistent, .values_once = true},
                    {.domain = "", .topic = "#"}, [](const Fault& /*fault*/) {});
  run();
  run(Millis{200});
  BOOST_TEST_REQUIRE((!session.queue().empty() && session.queue().size() < kValues));
  crash();
  const auto got = take(*find("a"));
  BOOST_TEST(got.size() == kValues);
  BOOST_TEST(std::set(got.begin(), got.end()).size() == kValues);
}

BOOST_AUTO_TEST_CASE(a_delivery_that_stays_does_not_keep_its_neighbours_in_memory) {
  auto& session = connect("a", one);
  session.subscribe({.name = "feed", .tracking = Tracking::all}, {.domain = "", .topic = "#"},
                    [](const Fault& /*fault*/) {});
  run();
  publish_block(500);
  const auto& stays = *session.queue().next();
  BOOST_TEST_REQUIRE(stays.message.block->bytes() > 2 * stays.bytes);
  while (const auto* later = session.queue().first_after(stays.number)) {
    session.acknowledge(later->number);
  }
  run();
  BOOST_TEST(stays.message.block->bytes() <= session.queue().bytes());
  BOOST_TEST(take(session) == Names{"0"});
}

BOOST_AUTO_TEST_CASE(a_large_message_is_stored_once_and_goes_with_its_last_session) {
  const std::string large(100'000, 'x');
  for (const auto* name : {"a", "b", "c"}) subscribe(connect(name, one));
  publish(large);
  run();
  run(Millis{200});
  BOOST_TEST((session_bytes() > large.size() && session_bytes() < 2 * large.size()));
  crash();
  BOOST_TEST(take(*find("a")) == Names{large});
  find("b")->end({});
  crash();
  BOOST_TEST(take(*find("c")) == Names{large});
  find("b")->end({});
  run();
  BOOST_TEST(session_bytes() < 1000U);
}

BOOST_AUTO_TEST_CASE(marks_and_the_numbers_of_writes_survive_a_crash) {
  auto& session = connect("a", one);
  subscribe(session, Tracking::all);
  publish("x", false);
  run();
  session.mark(session.queue().next()->number, 7);
  const auto kept = session.key_for_write(1);
  const auto released = session.key_for_write(2);
  session.release_write(2);
  session.save([](const Fault& /*fault*/) {});
  run();
  crash();
  BOOST_TEST(find("a")->queue().next()->mark == 7U);
  BOOST_TEST(find("a")->key_for_write(1) == kept);
  BOOST_TEST(find("a")->key_for_write(2) != released);
}

BOOST_AUTO_TEST_CASE(a_full_disk_refuses_a_new_subscription_and_loses_nothing) {
  subscribe(connect("a", one));
  publish("x");
  run();
  disk.is_full = true;
  BOOST_TEST((subscribe(connect("b", other)).value_or(Error{}).code == Code::full));
  run(Millis{200});
  crash();
  BOOST_TEST(take(*find("a")) == Names{"x"});
}

BOOST_AUTO_TEST_CASE(a_damaged_record_of_any_kind_costs_no_other_session) {
  for (const auto* name : {"a", "b"}) subscribe(connect(name, one));
  publish("x");
  run();
  run(Millis{200});
  const auto whole = disk.records;
  const auto of_a = starting_with(numbered("ss", 1));
  BOOST_TEST_REQUIRE(disk.count(of_a) > 1U);
  for (const auto& [key, value] : whole) {
    if (!of_a.contains(key)) continue;
    disk.records = whole;
    disk.records[key] = "\xff\xff\xff";
    crash();
    BOOST_TEST(take(*find("b")) == Names{"x"});
    BOOST_TEST(!disk.records.contains(key));
  }
}

BOOST_AUTO_TEST_CASE(no_crash_loses_a_message_that_was_not_acknowledged) {
  for_each_seed(20, [](std::uint64_t seed) {
    SessionNode node{seed};
    auto& session = node.connect("a", node.one);
    session.set_shape({.max_entries = 3});
    node.subscribe(session);
    std::set<std::string> acknowledged;
    for (int step = 0; step < 400; ++step) {
      const auto roll = node.host.random() % 40;
      if (roll == 0) node.crash(node.host.random() % (node.disk.unsynced() + 1));
      if (roll % 4 == 1) node.publish(std::to_string(step));
      if (roll % 2 == 0 && node.disk.unsynced() > 0) node.disk.sync_one();
      const auto* next = node.find("a")->queue().next();
      if (roll % 5 == 2 && next != nullptr) {
        acknowledged.insert(next->message.front().data());
        node.find("a")->acknowledge(next->number);
      }
      node.turn(Millis{node.host.random() % 50});
    }
    for (const auto& data : node.take(*node.find("a"))) acknowledged.insert(data);

    auto& audit = node.connect("audit", node.other);
    const Request all{.op = Op::subscribe, .domain = "", .topic = "t", .initial = false};
    audit.feeds().adopt({{.name = "all", .tracking = Tracking::all}, binary::encode(all)});
    const auto logged = node.take(audit);
    BOOST_TEST(logged.size() > 50U);
    BOOST_TEST((acknowledged == std::set(logged.begin(), logged.end())));
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
