#include <boost/test/unit_test.hpp>

#include "broker/domain/queues/intake_record.hpp"
#include "broker/domain/queues/slot_codec.hpp"

// The bytes here are in stores. A change that makes them mean something else needs a new format.

namespace blaster::work {
namespace {

std::string varints(std::initializer_list<std::uint64_t> numbers) {
  std::string record;
  for (const auto number : numbers) binary::put_varint(record, number);
  return record;
}

// The queue, id and fence of each.
std::string changes_in(std::string_view record) {
  std::string text;
  for (SlotReader reader{record}; !reader.empty();) {
    const auto [queue, slot] = reader.next_change();
    text += std::to_string(queue) + "/" + std::to_string(slot.id);
    if (slot.state == State::leased) text += "#" + std::to_string(reader.lease(queue).fence);
    text += " ";
  }
  return text;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(records)

BOOST_AUTO_TEST_CASE(stored_changes_keep_their_meaning) {
  auto record = varints({3, 256 + 2, 10, 0, 0});
  binary::put_bytes(record, binary::encode(Lease{.fence = 7}));
  record += varints({0, 4096 + 256 + 2, 1, 0, 0, 4, 2});  // A relative lease.
  record += varints({0, 16384, 2});                       // A run.
  record += varints({0, 8192 + 256 + 6, 4, 0, 0});        // A step back.
  record += varints({4, 6, 5, 0, 0});                     // No steps.
  BOOST_TEST(changes_in(record) == "3/10#7 3/11#8 3/12#9 3/13#10 3/9 4/5 ");
}

BOOST_AUTO_TEST_CASE(stored_intake_keeps_its_meaning_with_any_padding) {
  for (std::size_t zeros = 0; zeros < 4; ++zeros) {
    const auto record =
        varints({6, 10, 1}) + "a" + varints({0, 2, 1}) + "b" + std::string(zeros, '\0');
    std::string text;
    for_each_in_intake_record(record, [&](const IntakeEntry& entry) {
      text += std::to_string(entry.queue) + "/" + std::to_string(entry.id) +
              record.substr(entry.offset, entry.size) + " ";
    });
    BOOST_TEST(text == "3/10a 3/12b ");
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace blaster::work
