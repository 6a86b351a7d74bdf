// Who may do what, at a master and through a slave.

#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

std::string grant(const std::string& user, const std::string& read, const std::string& write) {
  return "security/read[" + user + "]=" + read + "\nsecurity/write[" + user + "]=" + write + "\n";
}

// frodo is a slave of heron for all domains. ann may use OPEN, and root everything.
struct Guarded {
  static std::string at_heron(const std::string& frodo_may) {
    return clusternode("heron", master_of("*", "dirtyRead='true'")) + waited_for("frodo") +
           grant("frodo", frodo_may, frodo_may) + grant("ann", "OPEN", "OPEN") +
           grant("root", "*", "*");
  }
  static std::string at_frodo(const std::string& ann_may) {
    return clusternode("heron", master_of("*", "dirtyRead='true'")) +
           grant("ann", ann_may, ann_may) + grant("root", "*", "*");
  }

  Guarded() { cluster.settle(); }

  SimCluster cluster;
  SimNode& heron = cluster.add("heron", at_heron("*"), {"frodo", "ann", "root"});
  SimNode& frodo = cluster.add("frodo", at_frodo("OPEN"), {"ann", "root"});
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(rights, Guarded)

BOOST_AUTO_TEST_CASE(wildcards_caches_history_and_dirty_reads_show_only_what_may_be_read) {
  auto& root = frodo.connect("root");
  root.call("subscribe", R"("sub":"fills the cache")");
  const auto first = root.publish("HIDDEN", "t", "secret");
  for (auto* node : {&heron, &frodo}) {
    auto& ann = node->connect("ann");
    ann.call("subscribe", R"("sub":"all","initial":false)");
    ann.call("subscribe", R"("sub":"resumed","topic":"t",)" + after(first.log.value(), 0));
    root.publish("HIDDEN", "t", "secret");
    root.publish("OPEN", "u", "public");
    cluster.settle();
    BOOST_TEST(words(ann.take()) == "public");
    for (const auto* fields : {R"("limit":1)", R"("limit":1,"history":5)"}) {
      BOOST_TEST(ann.call("get", fields).messages.value().at(0).data == "public");
    }
    BOOST_TEST(outcome(ann.subscribe("HIDDEN")) == "forbidden");
    BOOST_TEST(words(ann.get("HIDDEN")) == "forbidden");
    BOOST_TEST(outcome(ann.publish("HIDDEN", "t", "x")) == "forbidden");
    BOOST_TEST(outcome(ann.call("erase", R"("domain":"HIDDEN","topic":"t")")) == "forbidden");
    const auto status = ann.call("status");
    for (const auto& domain : status.domains.value()) BOOST_TEST(domain.domain == "OPEN");
  }
}

BOOST_AUTO_TEST_CASE(a_reload_that_removes_a_right_ends_what_depended_on_it) {
  auto& ann = frodo.connect("ann");
  ann.subscribe("OPEN");
  ann.call("subscribe", R"("sub":"all")");
  BOOST_TEST(outcome(ann.publish("OPEN", "t", "1")) == "ok");
  ann.events.clear();
  BOOST_TEST(!frodo.reload(at_frodo("OTHER")));
  frodo.connect("root").publish("OPEN", "t", "2");
  BOOST_TEST(outcome(ann.publish("OPEN", "t", "3")) == "forbidden");
  cluster.settle();
  BOOST_TEST(words(ann.take()) == "error:forbidden");
}

BOOST_AUTO_TEST_CASE(a_reload_ends_a_waiting_pull_but_not_one_without_a_wait) {
  auto& ann = frodo.connect("ann");
  ann.call("enqueue", R"("domain":"OPEN","queue":"full","data":"x")");
  cluster.settle();
  const auto served = ann.send("pull", R"("domain":"OPEN","queue":"full")");
  const auto waiting = ann.send("pull", R"("domain":"OPEN","queue":"empty","wait":60000)");
  BOOST_TEST(cluster.run_until([&] { return heron.disk->unsynced() > 0; }));
  BOOST_TEST(!frodo.reload(at_frodo("OTHER")));
  BOOST_TEST(outcome(ann.wait_for(waiting)) == "forbidden");
  BOOST_TEST(ann.wait_for(served).jobs.value().size() == 1U);
}

BOOST_AUTO_TEST_CASE(a_reload_that_removes_a_user_ends_their_connections) {
  auto& ann = frodo.connect("ann");
  ann.call("ping");
  frodo.users = {"root"};
  BOOST_TEST(!frodo.reload(frodo.properties));
  BOOST_TEST(ann.dismissed.has_value());
}

BOOST_AUTO_TEST_CASE(a_link_carries_only_the_domains_that_its_login_has_rights_to) {
  auto& root = frodo.connect("root");
  root.subscribe("HIDDEN");
  root.call("subscribe", R"("sub":"all")");
  BOOST_TEST(!heron.reload(at_heron("OPEN")));
  auto& above = heron.connect("root");
  above.publish("HIDDEN", "t", "secret");
  above.publish("OPEN", "t", "public");
  cluster.settle();
  BOOST_TEST(words(root.take()) == "error:forbidden public");
  BOOST_TEST(mentions(root.subscribe("HIDDEN"), "frodo"));
  BOOST_TEST(words(root.get("HIDDEN")) == "forbidden");
  BOOST_TEST(outcome(root.publish("HIDDEN", "t", "x")) == "forbidden");
  BOOST_TEST(words(above.get("HIDDEN")) == "secret");
}

BOOST_AUTO_TEST_CASE(refused_writes_of_all_domains_are_not_for_every_reader) {
  BOOST_TEST(outcome(frodo.connect("ann").call(
                 "peek", R"("queue":"__sys__undelivered","state":"dead")")) == "forbidden");
  BOOST_TEST(outcome(frodo.connect("root").call(
                 "peek", R"("queue":"__sys__undelivered","state":"dead")")) == "ok");
}

BOOST_AUTO_TEST_CASE(dirty_reads_follow_a_reload_of_rights) {
  auto& ann = frodo.connect("ann");
  ann.subscribe("OPEN");
  cluster.network.cut(frodo, heron);
  cluster.settle();
  ann.stall(true);
  auto& root = frodo.connect("root");
  root.publish("OPEN", "theirs", "before");
  BOOST_TEST(!frodo.reload(at_frodo("OPEN[mine/#]")));
  root.publish("OPEN", "theirs", "after");
  root.publish("OPEN", "mine/1", "mine");
  ann.stall(false);
  cluster.settle();
  BOOST_TEST(words(ann.take()) == "mine");
  root.publish("OPEN", "theirs/2", "never shown");
  cluster.network.heal();
  cluster.run_for(10s);
  BOOST_TEST(words(ann.take()) == "");
}

BOOST_AUTO_TEST_CASE(a_subscription_that_is_wider_than_its_rights_goes_on_in_an_outage) {
  BOOST_TEST(!frodo.reload(at_frodo("OPEN[mine/#]")));
  auto& ann = frodo.connect("ann");
  ann.subscribe("OPEN");
  cluster.network.cut(frodo, heron);
  auto& root = frodo.connect("root");
  for (const auto* topic : {"theirs", "mine/1", "theirs", "mine/2"}) {
    root.send(publish_request("OPEN", topic, topic));
  }
  cluster.run_for(1s);
  BOOST_TEST(words(ann.take()) == "mine/1 mine/2");
  cluster.network.heal();
  cluster.run_for(10s);
  BOOST_TEST(words(ann.take()) == "");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
