#include "broker/routing/router.hpp"

#include "test/unit/config/texts.hpp"

namespace blaster::test {
namespace {

Router router_of(const std::string& text) {
  return {"me",
          accepted(text, {"-cluster.node.id", "me", "-cluster/etcd", "http://localhost"}).topology};
}

// The nodes or "here", then the stratum, then whatever else is set.
std::string way(const Hop& hop) {
  std::string text = hop.group.empty() ? "" : hop.group + ": ";
  for (const std::string& id : hop.local() ? Names{"here"} : hop.nodes) text += id + " ";
  return text + std::to_string(hop.stratum) + (hop.dirty_read ? " dirty" : "") +
         (hop.by_content ? " content" : "");
}

Names places(const std::vector<Source>& sources) {
  Names texts;
  for (const Source& source : sources) {
    std::string scope = source.scope.domain ? "'" + *source.scope.domain + "'" : "all";
    for (const std::string& domain : source.scope.except) scope += " -'" + domain + "'";
    texts.push_back(scope + " at " + way(*source.hop));
  }
  return texts;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(routing)

BOOST_AUTO_TEST_CASE(a_domain_that_no_rule_matches_stays_here) {
  const Router router = router_of(node("hub", master("A", "dirtyRead='true'")));
  BOOST_TEST(way(router.route("A")) == "hub 1 dirty");
  BOOST_TEST(way(router.route("B")) == "here 0");
  BOOST_TEST(&router.route("") == &router.route("B"));
  BOOST_TEST(router.domains() == (Names{"", "A"}));
}

BOOST_AUTO_TEST_CASE(the_lowest_stratum_wins_then_a_name_then_the_own_rule) {
  const auto winner = [](const std::string& own, const std::string& theirs) {
    return way(router_of(node("hub", theirs) + node("me", own)).route("A"));
  };
  BOOST_TEST(winner(master("A", "stratum='2'"), master("A", "stratum='1'")) == "hub 2");
  BOOST_TEST(winner(master("A", "dirtyRead='true'"), master("A", "stratum='1'")) == "here 0 dirty");
  BOOST_TEST(winner(master("A", "stratum='1'"), master("*")) == "hub 1");
  BOOST_TEST(winner(master("*"), master("A")) == "hub 1");
  BOOST_TEST(winner(master("*"), master("*")) == "here 0");
}

BOOST_AUTO_TEST_CASE(the_default_domain_leaves_only_if_no_own_rule_accepts_it) {
  const auto winner = [](const std::string& own, const std::string& theirs) {
    return way(router_of(node("hub", theirs) + node("me", own)).route(""));
  };
  const std::string takes_default = master("A", "acceptOtherDefault='true'");
  BOOST_TEST(winner("", master("A")) == "here 0");
  for (const std::string& theirs : {master("*"), takes_default}) {
    BOOST_TEST(winner("", theirs) == "hub 1");
    BOOST_TEST(winner(master("B"), theirs) == "here 0");
    BOOST_TEST(winner(master("B", "acceptDefault='false'"), theirs) == "hub 1");
    BOOST_TEST(winner(rule("", "<key oid='t'/>"), theirs) == "hub 1");
  }
}

BOOST_AUTO_TEST_CASE(relays_at_one_stratum_are_one_hop) {
  const std::string relay = master("A", "stratum='1'") + master("B", "stratum='1'");
  const Router router =
      router_of(node("a", relay) + node("b", relay) + node("c", master("A", "stratum='2'")) +
                node("d", master("*", "stratum='1'")));
  BOOST_TEST(way(router.route("A")) == "a b 2");
  BOOST_TEST(&router.route("A") == &router.route("B"));
  BOOST_TEST(way(router.route("*")) == "d 2");
}

BOOST_AUTO_TEST_CASE(a_group_is_one_hop_for_members_and_slaves) {
  const std::string member = address("ws://:1") + master("JOBS", "group='g'");
  const Router inside = router_of(node("a", member) + node("me", member));
  BOOST_TEST(way(inside.route("JOBS")) == "g: a me 0");
  BOOST_TEST(way(inside.route("")) == "here 0");
  BOOST_TEST(inside.groups() == std::vector{&inside.route("JOBS")});

  const Router outside = router_of(node("a", member) + node("b", member));
  BOOST_TEST(way(outside.route("JOBS")) == "g: a b 1");
  BOOST_TEST(outside.groups().empty());

  const std::string all = address("ws://:1") + master("*", "group='g'");
  BOOST_TEST(way(router_of(node("a", all) + node("me", master("MINE") + all)).route("")) ==
             "g: a me 0");
}

BOOST_AUTO_TEST_CASE(each_partition_has_its_own_master) {
  using Partitions = std::vector<std::uint32_t>;
  const Router router =
      router_of(node("a", master("JOBS") + master("*")) + node("b", master("*", "partition='2'")) +
                node("me", master("JOBS", "partition='7'")));
  BOOST_TEST(router.partitions("JOBS") == (Partitions{0, 7}));
  BOOST_TEST(router.partitions("OTHER") == (Partitions{0, 2}));
  BOOST_TEST(router.partitions("") == Partitions{0});
  BOOST_TEST(way(router.route("JOBS", 7)) == "here 0");
  BOOST_TEST(way(router.route("JOBS", 2)) == "a 1");
  BOOST_TEST(way(router.route("OTHER", 2)) == "b 1");
}

BOOST_AUTO_TEST_CASE(content_rules_compete_with_the_domains_rule) {
  const Router router =
      router_of(node("me", rule("", "<filter type='GnuRegexFilter'>.*draft.*</filter>")) +
                node("hub", master("A", "stratum='1'") + master("B", "stratum='0'")) +
                node("side", rule("", "<key queryType='XPATH'>//side</key>")));
  BOOST_TEST(way(router.route({"A", "t"}, "final")) == "hub 2");
  BOOST_TEST(way(router.route({"A", "t"}, "a draft")) == "here 0 content");
  BOOST_TEST(way(router.route({"A", "t", "", "<side/>"}, "")) == "side 1 content");
  BOOST_TEST(way(router.route({"B", "t", "", "<side/>"}, "")) == "hub 1");
  BOOST_TEST(&router.route({"C", "t"}, "a draft") == &router.route("C"));
}

BOOST_AUTO_TEST_CASE(a_query_looks_wherever_a_match_could_have_gone) {
  const Router router = router_of(node("hub", master("A") + master("B", "stratum='1'")) +
                                  node("side", rule("", "<key oid='t'/>")));
  BOOST_TEST(places(router.sources({}, std::nullopt)) ==
                 (Names{"'' at here 0", "'' at side 1 content", "'A' at hub 1", "'B' at hub 2",
                        "'B' at side 1 content", "all -'' -'A' -'B' at here 0",
                        "all -'' -'A' -'B' at side 1 content"}),
             boost::test_tools::per_element());
  BOOST_TEST(places(router.sources({"B"}, "t")) ==
             (Names{"'B' at hub 2", "'B' at side 1 content"}));
  BOOST_TEST(places(router.sources({std::nullopt, {"", "B", "Z"}}, "u")) ==
             (Names{"'A' at hub 1", "all -'' -'A' -'B' -'Z' at here 0"}));
}

BOOST_AUTO_TEST_CASE(the_report_shows_every_route_and_link) {
  const Router router = router_of(
      node("hub", address("wss://hub.example:7600") + master("RADAR", "dirtyRead='true'") +
                      master("JOBS", "stratum='1'")) +
      node("ship", "") + node("me", rule("stratum='1'", "<key oid='log'/>")));
  BOOST_TEST(router.describe() == R"(Routes of node me

  DOMAIN           MASTER      STRATUM   DIRTY READ
  JOBS             via hub     2         no
    if topic log   this node   0         no
  RADAR            hub         1         yes
  (default)        this node   0         no
  (any other)      this node   0         no

  NEIGHBOUR   LINK
  hub         dials hub.example:7600, TLS
  ship        waits for it to dial in
)");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
