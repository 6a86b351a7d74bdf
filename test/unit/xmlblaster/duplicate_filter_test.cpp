#include "broker/session/duplicate_filter.hpp"

#include <boost/test/unit_test.hpp>

namespace blaster {

BOOST_AUTO_TEST_CASE(old_messages_are_forgotten_rather_than_new_ones_taken_for_seen) {
  DuplicateFilter filter;
  const auto is_new = [&](std::string_view log, Seq seq) {
    return filter.add(log, {{}, nullptr, nullptr, seq});
  };
  for (Seq seq = 1; seq < 1'000'000; seq += 64) BOOST_TEST_REQUIRE(is_new("a", seq));
  BOOST_TEST(!is_new("a", 999'937));
  BOOST_TEST(is_new("b", 999'937));
  BOOST_TEST(is_new("a", 1));
}

}  // namespace blaster
