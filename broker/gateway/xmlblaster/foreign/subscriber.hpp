#pragma once

#include <set>

#include "broker/gateway/xmlblaster/foreign/state.hpp"

namespace blaster::xmlblaster {

// Makes and ends this node's subscriptions at an xmlBlaster node, one for each key, over one login.
class ForeignSubscriber {
 public:
  // `is_new`: the log lacks the key's earlier updates.
  using Done = std::function<void(const Fault& fault, bool is_new)>;

  explicit ForeignSubscriber(ForeignState& state) : state_{state} {}

  void subscribe(const std::string& key, Done done);
  // Erasing a topic has ended the subscription that names it.
  void subscribe_again(const std::string& key);
  // Ends all but those. One from an earlier run stays, unless `all`.
  void keep_only(const std::set<std::string_view>& keys, bool all);
  // An update that nobody wants has come by that subscription.
  void end_if_unknown(const std::string& id);

 private:
  void call(const std::string& key);
  void take_answer(const std::string& key, const std::string& wanted,
                   const Result<std::string_view>& body);

  ForeignState& state_;
  std::map<std::string, std::vector<Done>> waiting_;  // By key.
  std::set<std::string> ending_;                      // Ids.
  Lifetime lifetime_;
};

}  // namespace blaster::xmlblaster
