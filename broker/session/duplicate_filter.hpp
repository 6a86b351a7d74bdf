#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string_view>

#include "broker/log/slice.hpp"

namespace blaster {

// The messages that a session has had lately, for a client that wants each only once.
// Its subscriptions read the logs independently, so one may bring a message long after another.
// It remembers at least 4,096 messages, and 64 times as many if they are consecutive. Beyond that
// it errs towards a repeat.
class DuplicateFilter {
 public:
  // False if the message is known already. `log` is empty for a dirty read.
  bool add(std::string_view log, const Message& message) {
    constexpr std::size_t kMaxWords = 4096;
    const auto source = log.empty() ? message.write_id.stream : stable_hash(log);
    const auto number = log.empty() ? message.write_id.number : message.seq;
    if (number == 0) return true;

    const auto [word, is_new] = bits_.try_emplace({source, number / 64}, 0);
    const auto bit = std::uint64_t{1} << number % 64;
    if ((word->second & bit) != 0) return false;
    word->second |= bit;
    if (is_new) by_age_.push_back(word->first);
    if (by_age_.size() > kMaxWords) {
      bits_.erase(by_age_.front());
      by_age_.pop_front();
    }
    return true;
  }

 private:
  using Word = std::pair<std::uint64_t, std::uint64_t>;  // A log or stream, and number / 64.

  std::map<Word, std::uint64_t> bits_;
  std::list<Word> by_age_;
};

}  // namespace blaster
