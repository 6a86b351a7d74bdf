#pragma once

// Lists and answers are compared as text, which reads well in a test and in its failure.

#include <string>
#include <vector>

#include "client/wire/json.hpp"

namespace blaster::test {

inline std::string words(const Names& names) {
  std::string text;
  for (const auto& name : names) text += (text.empty() ? "" : " ") + name;
  return text;
}

inline std::string counting(int from, int to) {
  Names numbers;
  for (int number = from; number <= to; ++number) numbers.push_back(std::to_string(number));
  return words(numbers);
}

inline std::string times(std::size_t count, std::string_view piece) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

// Of jobs or messages.
template <class Record>
std::string payloads(const std::vector<Record>& records) {
  Names data;
  for (const auto& record : records) data.push_back(record.data);
  return words(data);
}

// "ok", or the error's code.
inline std::string outcome(const Fault& fault) {
  return std::string{fault ? name_of(fault->code) : "ok"};
}
inline std::string outcome(const Reply& reply) { return outcome(reply.error); }

inline bool mentions(const Reply& reply, std::string_view text) {
  return reply.error && reply.error->message.find(text) != std::string::npos;
}

template <class Record>
std::string as_json(const Record& record) {
  std::string text;
  json::append(text, record);
  return text;
}

}  // namespace blaster::test
