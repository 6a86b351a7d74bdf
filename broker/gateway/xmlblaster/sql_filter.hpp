#pragma once

#include <memory>
#include <string_view>

#include "broker/log/message.hpp"

namespace blaster::xmlblaster {

// xmlBlaster's Sql92Filter: a condition on a message's clientProperties.
class SqlFilter {
 public:
  // `earlier_patterns` are those of its query's other conditions. Throws XmlBlasterError.
  explicit SqlFilter(std::string_view condition, std::size_t earlier_patterns = 0);
  ~SqlFilter();

  // `too_large` if that would be too much work. Any thread may call it.
  Result<bool> judge(const Message& message) const;
  // The most work that it can be, counted as judging_steps does.
  std::size_t steps(const Message& message) const {
    return (message.extras.size() + 1) * steps_per_byte_;
  }

  std::size_t patterns() const { return patterns_; }  // The earlier ones included.

  struct Term;

 private:
  std::unique_ptr<const Term> root_;
  std::size_t steps_per_byte_ = 0;
  std::size_t patterns_ = 0;
};

}  // namespace blaster::xmlblaster
