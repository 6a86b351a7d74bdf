#pragma once

// How what concerns an xmlBlaster node is keyed. This is the store's format.
//
//   'x' node NUL 'l' ...      its ForeignLog
//   'x' node NUL 'l' 'k' key  a subscription there, and from where the log covers it
//   'x' node NUL 'l' 'r'      the fingerprints of its latest updates
//   'x' node NUL 'w' stream   how far a stream of writes has been published there

#include "broker/base/keys.hpp"

namespace blaster::xmlblaster {

class ForeignKeys {
 public:
  static constexpr std::string_view kAll = "x";

  explicit ForeignKeys(std::string_view node)
      : prefix_{std::string{kAll}.append(node).append(1, '\0')} {}

  const std::string& all() const { return prefix_; }
  std::string log() const { return prefix_ + 'l'; }
  std::string recent() const { return log() + 'r'; }
  std::string subscriptions() const { return log() + 'k'; }
  std::string streams() const { return prefix_ + 'w'; }

 private:
  std::string prefix_;
};

}  // namespace blaster::xmlblaster
