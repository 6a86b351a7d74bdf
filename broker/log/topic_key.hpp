#pragma once

#include "broker/log/message.hpp"

namespace blaster {

// What XPath sees of the messages in this envelope, beside their names.
inline TopicKey key_of(const Envelope& envelope) {
  if (envelope.inherited) return *envelope.inherited;
  TopicKey key{envelope.content_type, envelope.meta};
  if (envelope.xmlblaster) {
    key.attributes = envelope.xmlblaster->key_attributes;
    key.hidden = envelope.xmlblaster->hidden;
  }
  return key;
}

inline bool same_key(const Envelope& a, const Envelope& b) {
  return &a == &b || (a.domain == b.domain && key_of(a) == key_of(b));
}

}  // namespace blaster
