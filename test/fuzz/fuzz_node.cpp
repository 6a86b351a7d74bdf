#include "test/fuzz/fuzz_node.hpp"

#include <cassert>

#include "test/support/words.hpp"

namespace blaster::test {
namespace {

const Config& config_of(const std::string& id) {
  constexpr std::string_view kTopology =
      "cluster.node[heron]=<clusternode id='heron'><master dirtyRead='true'>"
      "<key domain='A'/></master></clusternode>\n"
      "cluster.node[frodo]=<clusternode id='frodo'><master>"
      "<key domain='B'/></master></clusternode>\n"
      "limits/messageBytes=65536\n";
  static const auto heron = *parse_config(kTopology, "fuzz", {"-cluster.node.id", "heron"});
  static const auto frodo = *parse_config(kTopology, "fuzz", {"-cluster.node.id", "frodo"});
  return id == "heron" ? heron : frodo;
}

template <class Answer>
void check_readable(const Answer& answer) {
  const auto text = as_json(answer);
  std::string_view rest = text;
  assert(json::read_incoming(rest));
}

}  // namespace

FuzzNode::FuzzNode(const std::string& id)
    : broker_{loop_, disk_, nullptr, config_of(id), Policy{{}, {}}},
      session_{broker_.open_connection(*this, {"joe"})},
      link_{broker_.open_link(*this, id == "heron" ? "frodo" : "heron", id == "frodo")} {
  settle();
}

void FuzzNode::serve(std::string_view message, Syntax syntax) {
  read_requests(
      message, syntax, true, [this](const Write& write) { session_->write(write); },
      [this](const Fault& fault, Request& request) {
        fault ? session_->flush() : session_->request(request);
        settle();
      });
  session_->flush();
  settle();
}

void FuzzNode::receive_from_link(std::string_view bytes) {
  if (link_) link_->receive(bytes);
  settle();
}

void FuzzNode::settle(Duration step) {
  for (int turn = 0; turn < 4; ++turn) {
    const auto now = loop_.now() + step;
    loop_.set_time(now, std::chrono::duration_cast<Millis>(now.time_since_epoch()).count());
    while (disk_.unsynced() > 0) disk_.sync_one();
    if (link_closed_) link_.reset();
    loop_.run();
  }
}

void FuzzNode::reply(const Reply& reply) { check_readable(reply); }
void FuzzNode::notify(const Event& event) { check_readable(event); }

}  // namespace blaster::test
