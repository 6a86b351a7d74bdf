#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string_view>

#include "broker/log/message.hpp"

namespace blaster::xmlblaster {

// The messages that a session has had lately, for `<duplicateUpdates>false</duplicateUpdates>`.
// Its subscriptions read the logs independently, so one may bring a message long after another.
// It remembers at least 4,096 messages, and 64 times as many if they are consecutive. Beyond that
// it errs towards a repeat.
class DuplicateFilter {
 public:
  // False if the message is known already. `log` is empty for a dirty read.
  bool add(std::string_view log, const Message& message);

 private:
  using Word = std::pair<std::uint64_t, std::uint64_t>;  // A log or stream, and number / 64.

  std::map<Word, std::uint64_t> bits_;
  std::list<Word> by_age_;
};

}  // namespace blaster::xmlblaster
