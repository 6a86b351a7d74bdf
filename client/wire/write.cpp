#include "client/wire/write.hpp"

namespace blaster {

void pack_header(ByteBuffer& out, std::string_view name, std::string_view value) {
  const auto size = binary::field_bytes(name) + binary::field_bytes(value);
  auto* at = binary::put_varint(out.reserve(size + binary::kMaxVarintBytes), size);
  out.end_at(binary::put_field(binary::put_field(at, 1, name), 2, value));
}

Write write_of(const Request& request, ByteBuffer& headers) {
  const auto text = [](const auto& member) { return member ? *member : std::string_view{}; };
  headers.clear();
  for (const auto& header : request.headers) pack_header(headers, header.name, header.value);
  return {.op = request.op,
          .id = request.id,
          .domain = text(request.domain),
          .topic = request.op == Op::enqueue ? request.queue : request.topic,
          .to = request.to,
          .dedupe = request.dedupe,
          .payload = text(request.data),
          .persistent = request.persistent,
          .retain = request.retain,
          .latest = request.latest,
          .ephemeral = request.ephemeral,
          .priority = request.priority,
          .wait = request.wait,
          .extras = {request.content_type, headers.view(), request.meta, request.ttl, request.delay,
                     request.max_attempts, request.at, request.key, request.unique},
          .options = request.options ? &*request.options : nullptr};
}

}  // namespace blaster
