#pragma once

namespace blaster::test {

enum class Rule { none, commit, swap, entry, term, read, copy };

// While it lives, groups run without one rule of broker/replica/rules.hpp.
class WithoutRule {
 public:
  explicit WithoutRule(Rule rule);
  ~WithoutRule();
  WithoutRule(const WithoutRule&) = delete;
  WithoutRule& operator=(const WithoutRule&) = delete;
};

}  // namespace blaster::test
