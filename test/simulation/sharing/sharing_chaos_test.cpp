// Groups, requests and ephemeral values on five nodes under random faults.

#include "test/simulation/sharing/members.hpp"

namespace blaster::test {
namespace {

class SharingChaos : Replicated {
 public:
  explicit SharingChaos(std::uint64_t seed) : Replicated{seed}, ordered_{seed % 2 == 0} {
    join(cluster["heron"], options()).close();
  }

  void run() {
    for (int step = 0; step < 150; ++step) {
      if (cluster.chance(10)) strike();
      work();
      cluster.run_for(cluster.up_to(cluster.chance(5) ? 1500ms : 30ms));
    }
    cluster.mend();
    for (int round = 0; round < 120; ++round) {
      for (auto& member : members_) attend(member, true);
      cluster.run_for(250ms);
    }
    audit();
  }

 private:
  struct Member {
    std::string name;
    SimClient* client = nullptr;
    std::vector<Event> unacknowledged;
  };

  std::string options() const {
    return std::string{ordered_ ? kOrdered : ""} + R"(,"durable":"d","max":20)";
  }

  void strike() {
    auto& node = cluster.any_node();
    auto& other = cluster.any_node();
    const auto kind = cluster.below(10);
    if (kind == 0) cluster.network.cut(node, other);
    if (kind == 1) cluster.network.silence(node, other);
    if (kind == 2) node.crash();
    if (kind == 3) node.kill();
    if (auto* client = members_.at(cluster.below(4)).client; kind < 6 && client != nullptr)
      client->close();
    if (kind >= 7) cluster.mend();
  }

  void work() {
    if (publisher_ == nullptr || !publisher_->open()) publisher_ = &cluster.any_node().connect();
    for (auto left = cluster.below(6); left > 0; --left) {
      const auto data = std::to_string(++last_);
      publisher_->send(publish_request("NEWS", "t/" + std::to_string(cluster.below(5)), data),
                       [this, data](const Reply& reply) {
                         if (!reply.error) owed_.insert(data);
                       });
    }
    const auto question = std::to_string(++last_);
    publisher_->send("request",
                     R"("domain":"NEWS","topic":"t/0","wait":500,"data":")" + question + '"',
                     [this, question](const Reply& reply) {
                       BOOST_TEST((reply.error || reply.data == "re " + question));
                       if (reply.error && reply.error->code != Code::timeout)
                         unseen_.insert(question);
                     });
    for (auto& member : members_) attend(member, cluster.chance(40));
  }

  void attend(Member& member, bool acknowledges) {
    if (member.client == nullptr || !member.client->open()) connect(member);
    if (!acknowledges || member.unacknowledged.empty()) return;
    const auto batch = std::exchange(member.unacknowledged, {});
    for (const auto& event : batch) handled_.insert(event.data);
    member.client->send(ack_for(batch.back()), [this, batch](const Reply& reply) {
      if (!reply.error) settled_.emplace(batch.back().data, cluster.now());
    });
  }

  // It joins the group, and says that it is there.
  void connect(Member& member) {
    auto& client = *(member.client = &cluster.any_node().connect());
    member.unacknowledged.clear();
    client.tell("subscribe", R"("sub":"s","domain":"NEWS","topic":"#","group":"g")" + options());
    client.tell("publish", R"("domain":"NEWS","ephemeral":true,"data":"here","topic":"online/)" +
                               member.name + std::to_string(++last_) + '"');
    topic_of_[member.name] = "online/" + member.name + std::to_string(last_);
    client.on_event = [this, &member, &client](const Event& event) {
      if (member.client == &client) hear(member, event);
    };
  }

  void hear(Member& member, const Event& event) {
    BOOST_TEST(!event.error);
    if (!event.reply_to.empty()) {
      BOOST_TEST(asked_.insert(event.data).second, "request " << event.data << " came twice");
      return member.client->tell(
          "reply", R"("to":")" + event.reply_to + R"(","data":"re )" + event.data + '"');
    }
    if (event.kind != Event::Kind::message && event.kind != Event::Kind::erased) return;
    member.unacknowledged.push_back(event);
    // One that was on its way when the `ack` took effect has arrived before links time out.
    const auto settled = event.topic.starts_with("t/") ? settled_.find(event.data) : settled_.end();
    BOOST_TEST((settled == settled_.end() || cluster.now() < settled->second + 3s),
               "message " << event.data << " came again after its ack");
  }

  void audit() {
    BOOST_TEST(!owed_.empty(), "no publish was ever acknowledged");
    for (const auto& data : owed_)
      BOOST_TEST(handled_.contains(data), "message " << data << " is lost");
    for (const auto& data : unseen_)
      BOOST_TEST(!asked_.contains(data), "request " << data << " was seen");
    auto& client = cluster["bilbo"].connect();
    const auto group =
        client.call("list", R"("kind":"groups","domain":"NEWS")").items.value().at(0);
    BOOST_TEST(group.lag.value() == 0);
    BOOST_TEST(group.members.value() == 4);
    Names online;
    const auto values = client.call("get", R"("domain":"NEWS","topic":"online/+")").messages;
    for (const auto& value : values.value()) online.push_back(value.topic);
    Names expected;
    for (const auto& [name, topic] : topic_of_) expected.push_back(topic);
    BOOST_TEST(words(online) == words(expected));
  }

  bool ordered_;
  std::array<Member, 4> members_{{{"a"}, {"b"}, {"c"}, {"d"}}};
  SimClient* publisher_ = nullptr;
  int last_ = 0;
  std::set<std::string> owed_;  // These four hold payloads.
  std::set<std::string> handled_;
  std::set<std::string> asked_;
  std::set<std::string> unseen_;  // Their errors said so.
  std::map<std::string, Instant> settled_;
  std::map<std::string, std::string> topic_of_;  // By member.
};

}  // namespace

BOOST_AUTO_TEST_CASE(under_random_faults_no_message_is_lost_and_presence_ends_true) {
  for_each_seed(20, [](std::uint64_t seed) { SharingChaos{seed}.run(); });
}

}  // namespace blaster::test
