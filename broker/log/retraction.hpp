#pragma once

// A retraction is an entry that says: this topic's value has gone, and an older one counts again.
// It has the form of an erasure, and only mirrors are meant to get it. They know nothing of older
// values, so they leave that topic to the master until its next entry.
//
// At the master the topic keeps its entries. The retraction is the erasure of a *shadow* of the
// topic, so it is stored, found and forgotten as any erasure is.

#include "broker/log/topic.hpp"

namespace blaster {

inline bool is_retraction(const Envelope& envelope) {
  return envelope.op == Op::erase && asks(envelope.options, &TopicOptions::keep_topic);
}

// No topic's name has a NUL.
inline std::string shadow_of(std::string_view topic) { return std::string{topic} + '\0'; }
inline bool is_shadow(const Topic& topic) { return topic.name().ends_with('\0'); }

}  // namespace blaster
