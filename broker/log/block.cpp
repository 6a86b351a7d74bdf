#include "broker/log/block.hpp"

#include "client/wire/json_string.hpp"

namespace blaster {

std::string_view Body::data(ByteBuffer& scratch) const {
  if (!escaped || payload.find('\\') == std::string_view::npos) return payload;
  scratch.clear();
  json::unescape(scratch, payload);
  return scratch.view();
}

std::string Body::data() const {
  ByteBuffer scratch;
  return std::string{data(scratch)};
}

void Block::destroy() const { ::operator delete(const_cast<Block*>(this)); }

BlockPtr BlockBuilder::of(const Body& body) {
  const auto item = item_of(body, 0);
  return assemble({&item, 1}, {}, body);
}

BlockPtr BlockBuilder::seal(Instant arrived) {
  auto block = assemble(items_, text_.view(), std::exchange(last_, {}), arrived);
  items_.clear();
  text_.clear();
  text_bytes_ = 0;
  return block;
}

BlockPtr BlockBuilder::assemble(std::span<const Block::Item> items, std::string_view text,
                                const Body& last, Instant arrived) {
  static std::uint64_t serial = 0;
  auto* memory =
      ::operator new(sizeof(Block) + items.size_bytes() + text.size() + last.text_bytes());
  auto* block = new (memory) Block{static_cast<std::uint32_t>(items.size()), ++serial, arrived};
  auto* end = std::uninitialized_copy(items.begin(), items.end(),
                                      reinterpret_cast<Block::Item*>(block + 1));
  put_body(put_text(reinterpret_cast<char*>(end), text), last);
  return block;
}

}  // namespace blaster
