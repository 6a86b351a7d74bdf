#pragma once

// How what concerns an xmlBlaster node is keyed. This is the store's format.
//
//   'x' node NUL 'l' 's'                   the state of its log
//   'x' node NUL 'l' 'd' domain            that of one domain
//   'x' node NUL 'l' 'e' domain NUL seq    a persistent update
//   'x' node NUL 'l' 'k' key               a subscription there, and from where the log covers it
//   'x' node NUL 'w' stream                how far a stream of writes has been published there

#include "broker/base/keys.hpp"

namespace blaster::xmlblaster {

class ForeignKeys {
 public:
  static constexpr std::string_view kAll = "x";

  explicit ForeignKeys(std::string_view node)
      : prefix_{std::string{kAll}.append(node).append(1, '\0')} {}

  const std::string& all() const { return prefix_; }
  std::string log() const { return prefix_ + 'l'; }
  std::string state() const { return log() + 's'; }
  std::string domains() const { return log() + 'd'; }
  std::string entries(std::string_view domain) const {
    return log().append("e").append(domain).append(1, '\0');
  }
  std::string subscriptions() const { return log() + 'k'; }
  std::string streams() const { return prefix_ + 'w'; }

 private:
  std::string prefix_;
};

}  // namespace blaster::xmlblaster
