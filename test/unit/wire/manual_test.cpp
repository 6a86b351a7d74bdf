#include <boost/test/unit_test.hpp>
#include <fstream>

#include "client/wire/members.hpp"
#include "client/wire/op_fields.hpp"
#include "client/wire/reply.hpp"
#include "client/wire/request.hpp"

namespace blaster::test {
namespace {

// The first row of the manual's tables that has this in its first cell.
std::string manual_row(const std::string& cell) {
  std::ifstream page{BLASTER_PROTOCOL_PAGE};
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with("| " + cell + " |")) return line;
  }
  return "";
}

template <class T>
void expect_tags(const std::string& name) {
  const auto row = manual_row(name);
  const T record{};
  T::fields(record, [&](unsigned tag, std::string_view member, const auto&) {
    const auto entry = ' ' + std::to_string(tag) + " `" + std::string{member} + '`';
    if (is_for_nodes(member) || member == "notice") return;
    BOOST_TEST(row.find(entry) != std::string::npos, name << " lacks" << entry);
  });
}

}  // namespace

BOOST_AUTO_TEST_CASE(the_manual_lists_each_ops_fields) {
  for (const auto& op : public_ops()) {
    auto row = manual_row('`' + std::string{name_of(op.op)} + '`');
    if (row.find("fields of `publish`") != std::string::npos) row += manual_row("`publish`");
    if (row.find("*payload*") != std::string::npos) row += "`data` `contentType` `headers`";
    for (const auto field : fields_of(op.op)) {
      BOOST_TEST(row.find('`' + std::string{field} + '`') != std::string::npos,
                 name_of(op.op) << " lacks " << field);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_manual_lists_the_binary_tags) {
  expect_tags<Request>("Request");
  expect_tags<Reply>("Reply");
  expect_tags<Event>("Event");
  expect_tags<Job>("Job");
  expect_tags<Item>("Item");
  expect_tags<LinkStatus>("LinkStatus");
  expect_tags<RouteStatus>("RouteStatus");
  expect_tags<GroupStatus>("GroupStatus");
  expect_tags<Counters>("Counters");
}

}  // namespace blaster::test
