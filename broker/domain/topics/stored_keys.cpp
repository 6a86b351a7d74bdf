#include "broker/domain/topics/stored_keys.hpp"

#include "broker/base/damage.hpp"
#include "broker/base/lookup.hpp"

namespace blaster {
namespace {

bool needs_record(const Message& message, const TopicKeyPtr& inherited) {
  return inherited || message.envelope->options || !message.fields().meta.empty();
}

bool keeps_key(const Message& message) {
  return asks(message.envelope->options, &TopicOptions::keep_key);
}

// Most keys have only what can be compared without a copy.
bool have_one_key(const Message& message, const Message& former) {
  if (message.envelope->options || former.envelope->options || former.inherited) {
    return message.has_key(former.topic_key());
  }
  const auto own = message.fields();
  const auto before = former.fields();
  return own.meta == before.meta && own.content_type == before.content_type;
}

}  // namespace

StoredKeys::StoredKeys(const DomainContext& context)
    : context_{context}, prefix_{context.prefix + section::kTopicKeys} {
  bool found = false;
  context.journal.scan_intact(
      starting_with(prefix_), [&](auto /*key*/, auto /*value*/) { return found = true, false; },
      [&](auto /*key*/) { found = true; });
  any_ = found;
}

void StoredKeys::note(const Message& message, const TopicKeyPtr& inherited, const Value* former) {
  if (!needs_record(message, inherited)) return;
  if (former != nullptr && former->in->slice.envelope->persistent &&
      (inherited || keeps_key(message) || have_one_key(message, former->message()))) {
    return;
  }
  put(message.topic, inherited ? *inherited : message.topic_key());
}

void StoredKeys::put(std::string_view topic, const TopicKey& key) {
  any_ = true;
  context_.journal.put(prefix_ + std::string{topic}, binary::encode(key));
}

void StoredKeys::erase(std::string_view topic) {
  if (any_) context_.journal.erase(prefix_ + std::string{topic});
}

void StoredKeys::erase_all() {
  if (any_) context_.journal.clear(starting_with(prefix_));
}

TopicKeyPtr StoredKeys::find_while_loading(std::string_view topic) {
  if (const auto* known = find_or_null(recent_, topic)) return known->key;
  if (!any_) return nullptr;
  auto key = read(topic);
  recent_[std::string{topic}] = {key, key != nullptr};
  return key;
}

TopicKeyPtr StoredKeys::inherited_while_loading(const Message& message) {
  const bool keeps = keeps_key(message);
  if (!keeps && !message.fields().meta.empty()) return nullptr;
  auto key = find_while_loading(message.topic);
  return key && (keeps || !key->meta.empty()) && !message.has_key(*key) ? key : nullptr;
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
  if (!needs_record(message, inherited)) return;
  auto& recent = recent_[std::string{message.topic}];
  if (!inherited && !(recent.key && message.has_key(*recent.key))) {
    recent = {std::make_shared<const TopicKey>(message.topic_key())};
  }
  if (message.envelope->persistent && !std::exchange(recent.stored, true)) {
    put(message.topic, *recent.key);
  }
}

}  // namespace blaster
