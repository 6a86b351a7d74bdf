#include "test/simulation/work/jobs.hpp"

namespace blaster::test {
namespace {

// A worker that holds a job, a leadership and an ephemeral id.
struct Holdings {
  explicit Holdings(const std::string& at) : node{cluster[at]} {
    cluster.run_for(1s);
    put_job(observer(), "film");
    worker = &join(node);
    job = take_jobs(*worker).at(0);
    leadership =
        worker->call("elect", R"("domain":"JOBS","name":"e","candidate":"w","lease":3600000)");
    register_id();
  }

  SimClient& join(SimNode& at, const std::string& user = "anonymous") {
    auto& client = at.connect(user);
    const auto fields = R"("session":"w","linger":5000,"seq":)" + std::to_string(++connections);
    BOOST_TEST_REQUIRE(outcome(client.call("hello", fields)) == "ok");
    return client;
  }
  // Each as user/name, with a + if it is connected. A page has one, so that paging is tried too.
  std::string listed() const {
    Names names;
    Request list{.op = Op::list, .limit = 1, .kind = "sessions"};
    auto& admin = node.connect();
    do {
      const auto page = admin.call(list);
      for (const auto& item : *page.items) {
        names.push_back(*item.user + '/' + item.name + (*item.connected ? "+" : ""));
      }
      list.page = page.next.value_or("");
    } while (!list.page.empty());
    return words(names);
  }
  SimClient& observer() { return heron.connect(); }
  void register_id() const {
    const auto* fields = R"("domain":"JOBS","registry":"r","set":"s","ids":["w"],"ephemeral":true)";
    BOOST_TEST(outcome(worker->call("register", fields)) == "ok");
  }
  void claim_at(SimNode& at) {
    worker = &join(at);
    for (const auto& receipt : {receipt_of(job), receipt_of(leadership)}) {
      BOOST_TEST(outcome(worker->call("extend", receipt + R"(,"lease":3600000)")) == "ok");
    }
    register_id();
  }
  std::int64_t held() {
    auto& client = observer();
    return *client.call("stats", in_q()).leased +
           std::ssize(*client.call("list", R"("domain":"JOBS","kind":"elections")").items) +
           std::ssize(*client.call("query", R"("domain":"JOBS","registry":"r","where":"s")").ids);
  }
  void expect_kept_until_the_worker_dies() {
    cluster.run_for(30s);
    BOOST_TEST(held() == 3);
    worker->close();
    cluster.run_for(5500ms);
    BOOST_TEST(held() == 0);
  }

  SimCluster cluster;
  std::string topology = clusternode("heron", master_of("JOBS"));
  SimNode& heron = cluster.add("heron", topology);
  SimNode& frodo = cluster.add("frodo", topology);
  SimNode& node;
  SimClient* worker = nullptr;
  int connections = 0;
  Job job;
  Reply leadership;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(sessions)

BOOST_AUTO_TEST_CASE(a_session_keeps_its_holdings_over_a_blink_whichever_node_it_returns_to) {
  for (const auto* from : {"heron", "frodo"}) {
    for (const auto* to : {"heron", "frodo"}) {
      Holdings story{from};
      story.worker->close();
      story.cluster.run_for(4s);
      BOOST_TEST(story.held() == 3);
      story.claim_at(story.cluster[to]);
      story.expect_kept_until_the_worker_dies();
    }
  }
}

BOOST_AUTO_TEST_CASE(a_session_keeps_its_holdings_over_a_graceful_restart) {
  for (const auto* at : {"heron", "frodo"}) {
    Holdings story{at};
    story.node.stop();
    story.cluster.run_for(5s);
    story.node.start();
    story.cluster.run_for(2s);
    BOOST_TEST(story.held() == 3);
    story.claim_at(story.node);
    story.expect_kept_until_the_worker_dies();
  }
}

BOOST_AUTO_TEST_CASE(a_connection_that_its_session_has_left_takes_nothing_along) {
  Holdings story{"frodo"};
  auto& half_open = *story.worker;
  story.claim_at(story.heron);
  half_open.call("extend", receipt_of(story.job) + R"(,"lease":3600000)");
  half_open.close();
  story.expect_kept_until_the_worker_dies();
}

BOOST_AUTO_TEST_CASE(a_later_connection_at_the_same_node_takes_the_session_over) {
  Holdings story{"frodo"};
  auto& half_open = *story.worker;
  story.claim_at(story.frodo);
  BOOST_TEST((half_open.dismissed.value_or(Error{}).code == Code::conflict));
  const auto late = story.frodo.connect().call("hello", R"("session":"w","seq":1)");
  BOOST_TEST(outcome(late) == "conflict");
  BOOST_TEST(story.listed() == "anonymous/w+");
  story.expect_kept_until_the_worker_dies();
  BOOST_TEST(story.listed() == "");
}

BOOST_AUTO_TEST_CASE(an_earlier_connection_that_held_nothing_cannot_take_the_session_back) {
  Holdings story{"frodo"};
  auto& earlier = story.join(story.heron);
  story.claim_at(story.heron);
  BOOST_TEST(outcome(earlier.call("pull", in_q())) == "conflict");
  earlier.close();
  story.expect_kept_until_the_worker_dies();
}

BOOST_AUTO_TEST_CASE(a_member_of_a_group_is_taken_over_too) {
  Holdings story{"frodo"};
  auto& half_open = story.join(story.heron);
  half_open.subscribe("JOBS", "t", R"("group":"g")");
  story.join(story.heron);
  BOOST_TEST(half_open.dismissed.has_value());
}

BOOST_AUTO_TEST_CASE(the_last_place_in_the_table_can_be_lingered_in) {
  Holdings story{"frodo"};
  BOOST_TEST_REQUIRE(!story.frodo.reload(story.topology + "limits/connections=1\n"));
  story.join(story.frodo, "joe").call("stats", in_q());
  story.worker->close();
  story.cluster.run_for(4s);
  BOOST_TEST(story.held() == 3);
}

BOOST_AUTO_TEST_CASE(each_user_has_names_of_its_own) {
  Holdings story{"frodo"};
  story.join(story.frodo, "joe").call("stats", in_q());
  BOOST_TEST(story.listed() == "anonymous/w+ joe/w+");
  story.expect_kept_until_the_worker_dies();
}

BOOST_AUTO_TEST_CASE(an_admin_who_ends_a_session_frees_its_holdings_at_once) {
  for (const bool connected : {true, false}) {
    Holdings story{"frodo"};
    if (!connected) story.worker->close();
    story.cluster.run_for(100ms);
    BOOST_TEST(story.listed() == (connected ? "anonymous/w+" : "anonymous/w"));
    BOOST_TEST(outcome(story.frodo.connect().call("disconnect", R"("session":"w")")) == "ok");
    story.cluster.run_for(200ms);
    BOOST_TEST(story.held() == 0);
    BOOST_TEST(story.worker->dismissed.has_value() == connected);
    BOOST_TEST(story.listed() == "");
  }
}

BOOST_AUTO_TEST_CASE(a_session_that_holds_nothing_ends_with_its_connection_and_is_never_stored) {
  Holdings story{"frodo"};
  story.cluster.settle();
  const auto before = story.frodo.disk->records;
  auto& joe = story.join(story.frodo, "joe");
  joe.subscribe("JOBS", "t");
  BOOST_TEST(story.listed() == "anonymous/w+");
  joe.call("stats", in_q());
  joe.close();
  story.cluster.run_for(500ms);
  BOOST_TEST(story.listed() == "anonymous/w+");
  BOOST_TEST((story.frodo.disk->records == before));
}

BOOST_AUTO_TEST_CASE(what_the_session_does_not_claim_is_given_back) {
  Holdings story{"frodo"};
  story.worker->close();
  story.join(story.frodo);
  story.join(story.frodo, "joe").call("extend", receipt_of(story.job));
  story.cluster.run_for(5500ms);
  BOOST_TEST(story.held() == 0);
}

BOOST_AUTO_TEST_CASE(a_client_that_stops_lingering_gives_all_back_at_once) {
  Holdings story{"frodo"};
  story.worker->call("hello", R"("linger":0)");
  story.worker->close();
  story.cluster.run_for(200ms);
  BOOST_TEST(story.held() == 0);
}

BOOST_AUTO_TEST_CASE(an_inboxs_messages_do_not_linger) {
  Holdings story{"frodo"};
  story.observer().call("send",
                        R"("domain":"JOBS","to":"client/anonymous","topic":"t","data":"hi")");
  for (int connection = 0; connection < 2; ++connection) {
    auto& reader = story.join(story.frodo);
    reader.call("inbox", R"("domain":"JOBS")");
    story.cluster.run_for(500ms);
    BOOST_TEST(words(reader.take()) == "hi");
    reader.close();
  }
}

BOOST_AUTO_TEST_CASE(a_hello_with_a_bad_session_is_refused) {
  Holdings story{"heron"};
  for (const auto* fields : {R"("linger":1)", R"("session":"s","linger":-1)"}) {
    BOOST_TEST(outcome(story.observer().call("hello", fields)) == "bad_request");
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
