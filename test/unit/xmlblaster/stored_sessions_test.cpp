#include <boost/test/unit_test.hpp>

#include "broker/gateway/xmlblaster/session_table.hpp"
#include "test/fuzz/fuzz_node.hpp"

namespace blaster::xmlblaster {
namespace {

// As store format 1 has a session's records.
struct OldRecord {
  struct Name {
    std::uint64_t session = 0;
    std::uint64_t kind = 0;  // The session itself, an update, or a subscription.
    std::uint64_t number = 0;

    static void fields(auto& self, auto&& visit) {
      visit(1, "session", self.session);
      visit(2, "kind", self.kind);
      visit(3, "number", self.number);
    }
  } name;
  std::string head;

  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "head", self.head);
  }
};

BOOST_AUTO_TEST_CASE(a_damaged_record_of_format_1_costs_no_other_session) {
  const std::string garbage = "\xff\xff\xff";
  test::FuzzNode node;
  SharedOutput output;
  SocketContext context{node.loop(), node.broker(), output};
  const auto session_of = [](const std::string& login) {
    return binary::encode(SessionRecord{{"heron", login, 1}, "secret of " + login});
  };
  Names records{garbage};
  for (const auto& record : std::vector<OldRecord>{{{1, 0, 0}, garbage},
                                                   {{2, 0, 0}, session_of("ann")},
                                                   {{2, 1, 1}, garbage},
                                                   {{2, 1, 2}, ""},
                                                   {{2, 2, 1}, garbage},
                                                   {{3, 0, 0}, session_of("joe")}}) {
    records.push_back(binary::encode(record));
  }
  for (int number = 0; const auto& record : records) {
    Request request{.op = Op::publish, .domain = "__node/heron/socket"};
    request.topic = std::to_string(++number);
    request.data = "";
    request.options = {.history = 1, .opaque = record};
    context.own.tell(request);
  }
  node.settle();

  SessionTable sessions{context, [](const std::string& /*login*/) {}};
  node.settle();
  BOOST_TEST(sessions.ready());
  BOOST_TEST(sessions.logins() == (Names{"ann", "joe"}));

  std::optional<std::size_t> left;
  Request get{.op = Op::get, .domain = "__node/heron/socket"};
  context.own.ask(get, [&](Reply& reply) { left = reply.messages.value().size(); });
  node.settle();
  BOOST_TEST((left == 0U));
}

}  // namespace
}  // namespace blaster::xmlblaster
