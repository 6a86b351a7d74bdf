#pragma once

#include "broker/base/command.hpp"
#include "broker/base/string_map.hpp"
#include "broker/log/topic.hpp"

namespace blaster {

// The key of each topic whose newest persistent value has a `meta` or came with options, in a
// record of its own. Later messages inherit such keys, so with these a log can take writes while
// its table is loading. A record is written only when its key changes.
class StoredKeys {
 public:
  explicit StoredKeys(const DomainContext& context);

  // For a persistent message that is about to become the value after `former`, which may be null.
  void note(const Message& message, const TopicKeyPtr& inherited, const Value* former);
  void erase(std::string_view topic);
  void erase_all();

  // While the table is loading, these stand in for it, for memory-only messages too.
  TopicKeyPtr find_while_loading(std::string_view topic);
  TopicKeyPtr inherited_while_loading(const Message& message);
  void note_while_loading(const Message& message, const TopicKeyPtr& inherited);
  void loaded() { recent_ = {}; }

 private:
  struct Recent {
    TopicKeyPtr key;
    bool stored = false;
  };

  TopicKeyPtr read(std::string_view topic) const;
  void put(std::string_view topic, const TopicKey& key);

  const DomainContext& context_;
  std::string prefix_;
  bool any_ = true;  // It may have records.
  StringMap<Recent> recent_;
};

}  // namespace blaster
