#include "broker/log/extras.hpp"

#include "broker/base/names.hpp"
#include "broker/base/string_map.hpp"
#include "config/xml/xpath.hpp"

namespace blaster {

std::string_view pack_extras(ByteBuffer& out, const Extras& extras) {
  using binary::put_field;
  out.clear();
  auto* at = out.reserve(extras.content_type.size() + extras.headers.size() + extras.meta.size() +
                         extras.key.size() + extras.unique.size() + extras.opaque.size() +
                         10 * (1 + binary::kMaxVarintBytes));
  const auto put_number = [&at](unsigned tag, std::optional<std::int64_t> number) {
    if (number) at = binary::put_varint(binary::put_varint(at, tag * 2), binary::zigzag(*number));
  };
  at = put_field(put_field(at, kContentTypeTag, extras.content_type), kHeadersTag, extras.headers);
  at = put_field(put_field(at, kMetaTag, extras.meta), kOpaqueTag, extras.opaque);
  put_number(kTtlTag, extras.ttl);
  put_number(kDelayTag, extras.delay);
  put_number(kMaxAttemptsTag, extras.max_attempts);
  put_number(kAtTag, extras.at);
  out.end_at(put_field(put_field(at, kKeyTag, extras.key), kUniqueTag, extras.unique));
  return out.view();
}

Headers unpack_headers(std::string_view packed) {
  Headers headers;
  for_each_header(packed, [&](std::string_view name, std::string_view value) {
    headers.push_back({std::string{name}, std::string{value}});
  });
  return headers;
}

Fault check_extras(const Extras& extras) {
  if (auto fault = check_name("contentType", extras.content_type)) return fault;
  if (auto fault = check_duration("ttl", extras.ttl, 1)) return fault;
  if (auto fault = check_duration("delay", extras.delay, 0)) return fault;
  if (auto fault = check_name("key", extras.key)) return fault;
  if (auto fault = check_name("unique", extras.unique)) return fault;
  // Parsing XML takes longer than all else that a message needs, and a `meta` seldom changes.
  thread_local Memo<Fault> verdicts;
  return extras.meta.empty() ? std::nullopt : verdicts.recall(extras.meta, check_meta);
}

}  // namespace blaster
