// Five nodes under random faults, with the promises checked afterwards. Links break; nodes crash,
// freeze and restart gracefully; clocks step; disks fill, and go back to copies.
//
//   bilbo > frodo or golan > heron <> avalon
//
// heron is the master of NEWS, LIVE and, with dirty reads, RADAR; avalon of STOCK. In the runs with
// a group, heron, avalon and frodo replicate all four instead. In the runs on thin lines,
// publishes have all priorities, and some are large, expire or may be replaced. In the runs on
// dirty reads, nearly all traffic is of RADAR, and new subscribers keep coming.

#include <iostream>

#include "test/simulation/cluster/audit.hpp"
#include "test/simulation/cluster/stories.hpp"

namespace blaster::test {
namespace {

enum class Planted { nothing, answer_before_sync, forget_stream_marks, copy_an_older_disk };

enum class Lines { fast, thin };
enum class Workload { mixed, dirty_reads };

class Chaos {
 public:
  Chaos(std::uint64_t seed, bool with_group, Planted planted, Lines lines = Lines::fast,
        Workload workload = Workload::mixed)
      : cluster_{seed},
        with_group_{with_group},
        planted_{planted},
        lines_{lines},
        workload_{workload} {}

  Names run() {
    with_group_ ? build_group() : build_tree();
    if (lines_ == Lines::thin) thin_out_lines();
    for (auto& node : cluster_.nodes) {
      node.disk->reports_before_sync = planted_ == Planted::answer_before_sync;
      node.sync_time = cluster_.up_to(20ms);
      publishers_.push_back({&node});
    }
    for (int i = 0; i < 6; ++i) add_subscriber(false);
    for (int step = 0; step < 150; ++step) {
      if (cluster_.chance(12)) strike();
      if (workload_ == Workload::dirty_reads && cluster_.chance(15)) stir_subscribers();
      work();
      cluster_.run_for(cluster_.up_to(cluster_.chance(5) ? 1500ms : 30ms));
    }
    calm();
    return audit();
  }

  const Audit& findings() const { return audit_; }

 private:
  struct Publisher {
    SimNode* node = nullptr;
    SimClient* client = nullptr;
    std::uint64_t connection = 0;
  };
  struct Subscriber {
    Heard heard;
    Instant since;
    bool fresh = false;  // It asks for nothing earlier, until it has been told `ok`.
    SimClient* client = nullptr;
    std::map<std::string, Position> positions;
  };

  struct Copy {
    SimNode* node = nullptr;
    SimNode::Snapshot snapshot;
    std::set<std::string> answered;  // Before it was made.
  };

  static constexpr std::array kDomains{"NEWS", "RADAR", "LIVE", "STOCK"};
  static constexpr const char* kShared = "cluster/linkTimeout=2s\nlimits/logMemoryBytes=16KiB\n";

  static std::string rules(const std::string& attributes) {
    return master_of("NEWS", attributes) + master_of("LIVE", attributes) +
           master_of("RADAR", attributes + " dirtyRead='true'");
  }

  void build_tree() {
    const auto heron = clusternode("heron", rules(""));
    const auto avalon = clusternode("avalon", master_of("STOCK"));
    const auto relay = clusternode("heron", rules("") + master_of("STOCK", "stratum='1'"));
    const auto far = rules("stratum='1'") + master_of("STOCK", "stratum='2'");
    cluster_.add("heron", kShared + heron + avalon);
    cluster_.add("avalon", kShared + heron + avalon);
    cluster_.add("frodo", kShared + relay);
    cluster_.add("golan", kShared + relay);
    cluster_.add("bilbo", kShared + clusternode("frodo", far) + clusternode("golan", far));
  }

  void build_group() {
    const auto members =
        kShared + clusternodes({"heron", "avalon", "frodo"},
                               rules("group='g'") + master_of("STOCK", "group='g'"));
    for (const auto* name : {"heron", "avalon", "frodo", "golan"}) cluster_.add(name, members);
    cluster_.add("bilbo", kShared + clusternode("golan", rules("stratum='1'") +
                                                             master_of("STOCK", "stratum='1'")));
    cluster_.run_for(5s);
  }

  // Not between the members of a group.
  void thin_out_lines() {
    for (const auto* edge : {"bilbo", "golan", with_group_ ? "golan" : "frodo"}) {
      for (const auto& other : cluster_.nodes) {
        auto& line = cluster_.network.line(cluster_[edge], other);
        line.bytes_per_second = 1'200 << cluster_.below(6);
        line.delay = cluster_.up_to(300ms);
      }
    }
  }

  std::string any_topic() { return "t" + std::to_string(cluster_.below(3)); }

  void add_subscriber(bool fresh) {
    const auto number = subscribers_.size();
    const std::string domain =
        workload_ == Workload::dirty_reads ? "RADAR" : kDomains.at(number % kDomains.size());
    subscribers_.push_back(
        {{"subscriber " + std::to_string(number), domain, cluster_.chance(30) ? any_topic() : ""},
         cluster_.now(),
         fresh});
  }

  void stir_subscribers() { cluster_.chance(25) ? add_subscriber(true) : upset_a_subscriber(); }

  void strike() {
    auto& node = cluster_.any_node();
    auto& other = cluster_.any_node();
    const auto kind = cluster_.below(16);
    if (cluster_.verbose)
      std::cout << "fault " << kind << ' ' << node.name << ' ' << other.name << '\n';
    if (kind < 2) cluster_.network.cut(node, other);
    if (kind == 2) cluster_.network.silence(node, other);
    if (kind == 3) cluster_.network.forget(node, other);
    if (kind == 4) cluster_.network.line(node, other).delay = cluster_.up_to(200ms);
    if (kind == 5) cluster_.network.heal();
    if (kind == 6 || kind == 7) take_down(node, kind == 6);
    if (kind == 8) node.freeze(cluster_.up_to(3s));
    if (kind == 9) fill_disk(node);
    if (kind == 10 && node.running()) BOOST_TEST(!node.reload(node.properties));
    if (kind == 11) upset_a_subscriber();
    if (kind == 12) node.restart_gracefully(cluster_.up_to(1s));
    if (kind == 13) node.step_clock(Millis{cluster_.below(7'200'000)} - 1h);
    if (kind >= 14) copy_or_roll_back(node);
  }

  // Always of one node, since a group spares only one member's store.
  void copy_or_roll_back(SimNode& chosen) {
    auto& node = copy_ ? *copy_->node : chosen;
    if (copy_ && cluster_.chance(70)) return roll_back(node);
    if (!copy_ || planted_ != Planted::copy_an_older_disk) copy_ = {&node, node.snapshot()};
    for (const auto& [data, sent] : published_) {
      if (sent.reply) copy_->answered.insert(data);
    }
  }

  // The only jobs here are writes that a master has refused.
  static bool is_undelivered(const SimNode& node, const std::string& data) {
    return std::ranges::any_of(node.disk->records, [&](const auto& record) {
      const auto& [key, value] = record;
      const auto at = value.find(data);
      return at != std::string::npos && std::isdigit(value[at + data.size()]) == 0 &&
             key.starts_with('d') && std::isupper(key[prefix_of(key).size()]) != 0;
    });
  }

  // What the node took over after the copy is rightly gone: as an edge, as a lone master, or as the
  // keeper of writes that were refused.
  void roll_back(SimNode& node) {
    const auto is_its_own = [&](const std::string& domain) {
      return !with_group_ && &master_of_domain(domain) == &node;
    };
    for (auto& [data, sent] : published_) {
      const bool answered = copy_->answered.contains(data);
      if (sent.node == node.name && (!answered || is_undelivered(node, data))) {
        sent.outbox_lost = true;
      }
      if (is_its_own(sent.domain) && !(answered && sent.reply->state == "committed")) {
        sent.commit_lost = true;
      }
    }
    for (const std::string domain : kDomains) {
      if (is_its_own(domain)) rolled_back_.insert(domain);
    }
    node.roll_back(copy_->snapshot);
  }

  SimNode& master_of_domain(const std::string& domain) {
    return cluster_[domain == "STOCK" ? "avalon" : "heron"];
  }

  void take_down(SimNode& node, bool power) {
    power ? node.crash() : node.kill();
    if (planted_ == Planted::forget_stream_marks) {
      for (const auto* domain : kDomains) {
        const auto marks = starting_with(domain_prefix({domain}) + section::kHighWaterMarks);
        std::erase_if(node.disk->records,
                      [&](auto& record) { return marks.contains(record.first); });
      }
    }
    cluster_.after(cluster_.up_to(1s), [&node] { node.start(); });
  }

  void fill_disk(SimNode& node) {
    node.disk->is_full = true;
    cluster_.after(cluster_.up_to(2s), [&node] { node.disk->is_full = false; });
  }

  void upset_a_subscriber() {
    const auto chosen = static_cast<int>(cluster_.below(subscribers_.size()));
    auto* client = std::next(subscribers_.begin(), chosen)->client;
    if (client == nullptr) return;
    if (cluster_.chance(50)) return client->close();
    client->stall(true);
    cluster_.after(cluster_.up_to(2s), [client] { client->stall(false); });
  }

  void work() {
    for (auto& subscriber : subscribers_) keep_subscribed(subscriber);
    auto& publisher = publishers_[cluster_.below(publishers_.size())];
    if (publisher.client == nullptr || !publisher.client->open()) {
      publisher = {publisher.node, &publisher.node->connect(), ++connections_};
    }
    const bool radar = workload_ == Workload::dirty_reads && cluster_.chance(80);
    const std::string domain = radar ? "RADAR" : kDomains.at(cluster_.below(kDomains.size()));
    for (auto count = 1 + cluster_.below(5); count > 0; --count) publish(publisher, domain);
    if (!cluster_.chance(10)) return;
    publisher.client->send("erase",
                           R"("domain":")" + domain + R"(","topic":")" + any_topic() + '"');
  }

  void publish(const Publisher& publisher, const std::string& domain) {
    const auto number = published_.size() + 1;
    auto data = domain + '-' + publisher.node->name + '-' + std::to_string(number);
    if (lines_ == Lines::thin) data.append(cluster_.below(cluster_.chance(3) ? 20'000 : 200), ' ');
    auto& sent = published_[data] = {domain, publisher.connection, number,
                                     domain != "LIVE" || cluster_.chance(50)};
    sent.node = publisher.node->name;
    auto request = publish_request(domain, any_topic(), data);
    if (lines_ == Lines::thin) vary(request, sent);
    if (!sent.persistent) return publisher.client->tell(std::move(request));
    publisher.client->send(std::move(request), [&sent](const Reply& reply) { sent.reply = reply; });
  }

  void vary(Request& request, Published& sent) {
    if (cluster_.chance(60)) request.priority = cluster_.below(10);
    sent.expires = cluster_.chance(15);
    if (sent.expires) request.ttl = 1 + cluster_.below(4'000);
    if (!sent.expires && cluster_.chance(10)) request.ttl = 86'400'000;
    if (!cluster_.chance(30)) return;
    request.latest = true;
    if (!sent.persistent) return;
    auto* earlier = std::exchange(last_latest_[sent.node + sent.domain + request.topic], &sent);
    if (earlier != nullptr) earlier->replaced = true;
  }

  // As a client library does: at any node, after the last position heard.
  void keep_subscribed(Subscriber& subscriber) {
    if (subscriber.client != nullptr && subscriber.client->open()) return;
    auto request = parse_request("subscribe", R"("sub":"s","progress":true)");
    request.domain = subscriber.heard.domain;
    request.topic = subscriber.heard.topic;
    if (subscriber.fresh) {
      subscriber.since = cluster_.now();
    } else {
      request.since = std::chrono::ceil<Millis>(cluster_.now() - subscriber.since).count();
    }
    for (const auto& [log, position] : subscriber.positions) request.after.push_back(position);
    auto& node = cluster_.any_node();
    if (cluster_.verbose) std::cout << subscriber.heard.name << " is at " << node.name << '\n';
    subscriber.heard.connections.emplace_back();
    subscriber.client = &node.connect();
    subscriber.client->on_event = [this, &subscriber, own = subscriber.client](const Event& event) {
      if (subscriber.client == own) hear(subscriber, event);
    };
    subscriber.client->send(std::move(request), [this, &subscriber](const Reply& reply) {
      if (reply.error || !std::exchange(subscriber.fresh, false)) return;
      subscriber.heard.came_after = published_.size();
    });
  }

  void hear(Subscriber& subscriber, const Event& event) const {
    subscriber.heard.connections.back().push_back(event);
    if (cluster_.verbose) std::cout << subscriber.heard.name << ' ' << as_json(event) << '\n';
    if (ends_history(event)) subscriber.positions.erase(event.log);
    if (event.initial || event.log.empty() || event.kind == Event::Kind::gap) return;
    auto& position = subscriber.positions.try_emplace(event.log, Position{event.log}).first->second;
    if (event.kind != Event::Kind::correct && event.seq > position.seq) {
      position = {event.log, event.seq, event.time};
    }
  }

  void calm() {
    cluster_.network.heal();
    cluster_.run_for(4s);
    for (const auto& node : cluster_.nodes) {
      for (const auto& other : cluster_.nodes) cluster_.network.line(node, other) = {};
    }
    // A node that is stopping gracefully may take a while to hang up.
    for (int round = 0; round < (lines_ == Lines::thin ? 10 : 3); ++round) {
      for (auto& subscriber : subscribers_) keep_subscribed(subscriber);
      cluster_.run_for(4s);
    }
  }

  Names audit() {
    for (const std::string domain : kDomains) {
      audit_.check_domain(master_of_domain(domain), domain, domain == "LIVE",
                          rolled_back_.contains(domain));
    }
    for (const auto& subscriber : subscribers_) audit_.check_subscriber(subscriber.heard);
    return audit_.violations;
  }

  std::map<std::string, Published> published_;
  std::list<Subscriber> subscribers_;
  std::vector<Publisher> publishers_;
  std::optional<Copy> copy_;
  std::set<std::string> rolled_back_;  // Domains.
  SimCluster cluster_;
  bool with_group_;
  Planted planted_;
  Lines lines_;
  Workload workload_;
  std::uint64_t connections_ = 0;
  std::map<std::string, Published*> last_latest_;
  Audit audit_{cluster_, published_};
};

void check_seeds(std::uint64_t count, bool with_group, Lines lines = Lines::fast,
                 Workload workload = Workload::mixed) {
  for_each_seed(count, [&](std::uint64_t seed) {
    const auto violations = Chaos{seed, with_group, Planted::nothing, lines, workload}.run();
    BOOST_TEST(violations.empty(), violations.size()
                                       << " violations, the first being: "
                                       << (violations.empty() ? "" : violations.front()));
  });
}

bool is_caught(Planted planted, std::string_view symptom) {
  for (std::uint64_t seed = 1; seed <= 500; ++seed) {
    for (const auto& violation : Chaos{seed, false, planted}.run()) {
      if (violation.find(symptom) != std::string::npos) return true;
    }
  }
  return false;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(chaos)

BOOST_AUTO_TEST_CASE(the_promises_hold_under_random_faults) { check_seeds(300, false); }

BOOST_AUTO_TEST_CASE(the_promises_hold_through_failovers) { check_seeds(100, true); }

BOOST_AUTO_TEST_CASE(the_promises_hold_on_thin_lines) { check_seeds(100, false, Lines::thin); }

BOOST_AUTO_TEST_CASE(the_promises_hold_on_thin_lines_to_a_group) {
  check_seeds(30, true, Lines::thin);
}

BOOST_AUTO_TEST_CASE(dirty_reads_keep_their_order) {
  check_seeds(40, false, Lines::fast, Workload::dirty_reads);
}

BOOST_AUTO_TEST_CASE(dirty_reads_keep_their_order_on_thin_lines) {
  check_seeds(40, false, Lines::thin, Workload::dirty_reads);
}

BOOST_AUTO_TEST_CASE(dirty_reads_keep_their_order_on_thin_lines_to_a_group) {
  check_seeds(10, true, Lines::thin, Workload::dirty_reads);
}

BOOST_AUTO_TEST_CASE(on_thin_lines_writes_do_overtake_expire_and_get_replaced) {
  std::array<std::size_t, 3> totals{};
  for (std::uint64_t seed = 1; seed <= 20 && std::ranges::min(totals) == 0; ++seed) {
    Chaos chaos{seed, false, Planted::nothing, Lines::thin};
    chaos.run();
    totals[0] += chaos.findings().overtaken;
    totals[1] += chaos.findings().expired;
    totals[2] += chaos.findings().replaced;
  }
  BOOST_TEST(std::ranges::min(totals) > 0U);
}

BOOST_AUTO_TEST_CASE(subscribing_at_a_replaced_leader_or_to_an_empty_log_costs_nothing) {
  for (const auto seed : {375, 652, 658, 779, 804, 1375, 7719, 8087, 13816}) {
    BOOST_TEST(words(Chaos(seed, true, Planted::nothing).run()) == "", "seed " << seed);
  }
}

BOOST_AUTO_TEST_CASE(a_reader_goes_on_after_a_replaced_leader_has_dropped_its_fetch) {
  BOOST_TEST(words(Chaos(303, true, Planted::nothing, Lines::thin, Workload::dirty_reads).run()) ==
             "");
}

BOOST_AUTO_TEST_CASE(a_log_whose_name_waits_for_a_thin_line_is_not_taken_for_gone) {
  for (const auto seed : {175, 651}) {
    BOOST_TEST(words(Chaos(seed, false, Planted::nothing, Lines::thin).run()) == "",
               "seed " << seed);
  }
}

BOOST_AUTO_TEST_CASE(a_lost_history_is_not_read_again_from_a_relay_that_still_has_it) {
  BOOST_TEST(words(Chaos(11166, false, Planted::nothing).run()) == "");
}

BOOST_AUTO_TEST_CASE(an_answer_before_the_sync_is_caught) {
  BOOST_TEST(is_caught(Planted::answer_before_sync, "was acknowledged and is lost"));
}

BOOST_AUTO_TEST_CASE(a_forgotten_stream_mark_is_caught) {
  BOOST_TEST(is_caught(Planted::forget_stream_marks, "is logged twice"));
}

BOOST_AUTO_TEST_CASE(a_roll_back_excuses_no_loss_from_before_the_copy) {
  BOOST_TEST(is_caught(Planted::copy_an_older_disk, "was acknowledged and is lost"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::test
