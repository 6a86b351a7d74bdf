#include <boost/test/unit_test.hpp>

#include "broker/gateway/xmlblaster/session_table.hpp"
#include "test/fuzz/fuzz_node.hpp"

namespace blaster::xmlblaster {
namespace {

BOOST_AUTO_TEST_CASE(a_damaged_record_of_any_kind_costs_no_other_session) {
  using Kind = RecordName::Kind;
  const std::string garbage = "\xff\xff\xff";
  test::FuzzNode node;
  SharedOutput output;
  SocketContext context{node.loop(), node.broker(), output};
  const auto session_of = [](const std::string& login) {
    return binary::encode(SessionRecord{{"heron", login, 1}, "secret of " + login});
  };
  context.store.put({{1, Kind::session, 0}, garbage});
  context.store.put({{2, Kind::session, 0}, session_of("ann")});
  context.store.put({{2, Kind::update, 1}, garbage});
  context.store.put({{2, Kind::update, 2}, ""});
  context.store.put({{2, Kind::subscription, 1}, garbage});
  context.store.put({{3, Kind::session, 0}, session_of("joe")});
  CoreClient writer{node.loop(), node.broker(), ""};
  Request nameless{.op = Op::publish, .domain = "__node/heron/socket", .topic = "__socket/4/0/0"};
  nameless.data = "";
  nameless.xmlblaster = {.history = 1, .qos = garbage};
  writer.tell(nameless);
  node.settle();

  SessionTable sessions{context, [](const std::string& /*login*/) {}};
  node.settle();
  BOOST_TEST(sessions.ready());
  BOOST_TEST(sessions.named("ann", 1) != nullptr);
  BOOST_TEST(sessions.named("joe", 1) != nullptr);

  std::size_t kept = 0;
  context.store.load([&](const std::vector<StoredRecord>& records) { kept = records.size(); });
  node.settle();
  BOOST_TEST(kept == 2U);
}

}  // namespace
}  // namespace blaster::xmlblaster
