#include "broker/gateway/xmlblaster/duplicate_filter.hpp"

namespace blaster::xmlblaster {

bool DuplicateFilter::add(std::string_view log, const Message& message) {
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

}  // namespace blaster::xmlblaster
