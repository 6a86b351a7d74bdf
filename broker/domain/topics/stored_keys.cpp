#include "broker/domain/topics/stored_keys.hpp"

#include "broker/base/damage.hpp"
#include "broker/base/lookup.hpp"

namespace blaster {

StoredKeys::StoredKeys(const DomainContext& context)
    : context_{context}, prefix_{context.prefix + section::kTopicKeys} {
  bool found = false;
  context.journal.scan_intact(
      starting_with(prefix_), [&](auto /*key*/, auto /*value*/) { return found = true, false; },
      [&](auto /*key*/) { found = true; });
  any_ = found;
}

void StoredKeys::note(const Message& message, const TopicKeyPtr& inherited, const Value* former) {
  const auto own = message.fields();
  if (!inherited && own.meta.empty()) return;
  if (former != nullptr && former->in->slice.envelope->persistent) {
    if (inherited) return;
    const auto before = former->message().key();
    if (before.meta == own.meta && before.content_type == own.content_type) return;
  }
  put(message.topic, inherited ? *inherited : message.topic_key());
}

void StoredKeys::put(std::string_view topic, const TopicKey& key) {
  any_ = true;
  context_.journal.put(prefix_ + std::string{topic}, binary::encode(key));
}

void StoredKeys::erase_all() {
  if (any_) context_.journal.clear(starting_with(prefix_));
}

TopicKeyPtr StoredKeys::inherited_while_loading(const Message& message) {
  if ((!any_ && recent_.empty()) || !message.fields().meta.empty()) return nullptr;
  if (const auto* known = find_or_null(recent_, message.topic)) return known->key;
  auto key = read(message.topic);
  recent_[std::string{message.topic}] = {key, key != nullptr};
  return key;
}

// A write is half done by now, so damage must not stop it. The topic then loses its key.
TopicKeyPtr StoredKeys::read(std::string_view topic) const try {
  const auto record = context_.journal.get(prefix_ + std::string{topic});
  return record ? std::make_shared<const TopicKey>(binary::decode<TopicKey>(*record)) : nullptr;
} catch (const Damaged& damage) {
  report_damage(context_, damage);
  return nullptr;
}

void StoredKeys::note_while_loading(const Message& message, const TopicKeyPtr& inherited) {
  if (!inherited && message.fields().meta.empty()) return;
  auto& recent = recent_[std::string{message.topic}];
  if (!inherited && !(recent.key && message.has_key(*recent.key))) {
    recent = {std::make_shared<const TopicKey>(message.topic_key())};
  }
  if (message.envelope->persistent && !std::exchange(recent.stored, true)) {
    put(message.topic, *recent.key);
  }
}

}  // namespace blaster
