#pragma once

#include <algorithm>
#include <boost/range/adaptor/reversed.hpp>
#include <cctype>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "config/text.hpp"

namespace blaster::xml {

// An XPath query that is read token by token, and edited behind the reader.
class QueryText {
 public:
  explicit QueryText(std::string_view query) : query_{text::trim(query)}, rest_{query_} {}

  std::string_view rest() const { return rest_; }
  std::size_t offset() const { return query_.size() - rest_.size(); }
  void seek(std::size_t offset) { rest_ = query_.substr(offset); }
  void skip_rest() { rest_ = {}; }

  bool sees(std::string_view token) {
    rest_ = text::trim(rest_);
    return rest_.starts_with(token);
  }

  bool take(std::string_view token) {
    if (!sees(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  // A name or a number.
  std::string_view take_word() {
    rest_ = text::trim(rest_);
    std::size_t end = 0;
    const bool number = !rest_.empty() && (rest_[0] == '.' || (rest_[0] >= '0' && rest_[0] <= '9'));
    for (; end < rest_.size() && !rest_.substr(end).starts_with("::"); ++end) {
      const auto c = static_cast<unsigned char>(rest_[end]);
      const bool letter = std::isalpha(c) != 0 || c >= 0x80 || c == '_' || c == '-' || c == ':';
      if (std::isdigit(c) == 0 && c != '.' && (number || !letter)) break;
    }
    const std::string_view word = rest_.substr(0, end);
    rest_.remove_prefix(end);
    return word;
  }

  std::optional<std::string_view> take_literal() {
    if (!sees("'") && !sees("\"")) return std::nullopt;
    const std::string_view literal = rest_.substr(1, rest_.find(rest_[0], 1) - 1);
    rest_.remove_prefix(std::min(literal.size() + 2, rest_.size()));
    return literal;
  }

  // Offsets are those of the query as it was given.
  void insert(std::size_t offset, std::string_view text) {
    edits_.try_emplace(offset, query_.substr(offset, 1)).first->second.insert(0, text);
  }

  void replace(std::size_t offset, std::size_t size, std::string_view text) {
    for (std::size_t at = offset; at < offset + size; ++at) edits_[at].clear();
    insert(offset, text);
  }

  std::string edited() const {
    std::string text{query_};
    for (const auto& [offset, replacement] : boost::adaptors::reverse(edits_)) {
      text.replace(offset, 1, replacement);
    }
    return text;
  }

 private:
  std::string_view query_;
  std::string_view rest_;
  std::map<std::size_t, std::string> edits_;  // What stands in place of each byte.
};

}  // namespace blaster::xml
