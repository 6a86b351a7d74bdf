#include "broker/log/slice.hpp"

namespace blaster {

Slice Slice::compacted() const {
  auto copy = *this;
  if (count == block->count() || 2 * block->bytes(from, count) > block->bytes()) return copy;
  thread_local BlockBuilder builder;
  for (auto index = from; index < from + count; ++index) builder.add((*block)[index]);
  copy.block = builder.seal();
  copy.from = 0;
  return copy;
}

std::size_t Slice::key_and_qos_bytes() const {
  std::size_t total = 0;
  const auto add = [&](const Headers& headers) {
    for (const auto& one : headers) total += sizeof one + one.name.size() + one.value.size();
  };
  if (const auto& options = envelope->options) {
    total += options->opaque.size();
    add(options->key_attributes);
  }
  if (inherited) {
    total += inherited->meta.size() + inherited->content_type.size();
    add(inherited->attributes);
  }
  return total;
}

Slice with_payload(const Slice& message, std::string_view payload) {
  Body body = message.front();
  body.payload = payload;
  body.escaped = false;
  auto changed = message;
  changed.block = BlockBuilder::of(body);
  changed.from = 0;
  return changed;
}

}  // namespace blaster
