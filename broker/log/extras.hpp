#pragma once

// A message's Extras as blocks, links and the store hold them: fields in the binary form. They have
// the tags of an Event, so a binary event takes them as they are.

#include "client/wire/write.hpp"

namespace blaster {

enum ExtraTag : unsigned {
  kContentTypeTag = 6,
  kHeadersTag = 7,
  kMetaTag = 8,
  kTtlTag = 16,
  kOpaqueTag = 58,
  kAtTag = 59,
  kKeyTag = 60,
  kUniqueTag = 61,
  kDelayTag = 62,
  kMaxAttemptsTag = 63,
};

// Returns all that `out` then holds, which is nothing else.
std::string_view pack_extras(ByteBuffer& out, const Extras& extras);
// Throws binary::Malformed. Inlined, so that a caller pays only for the fields that it uses.
[[gnu::always_inline]] inline Extras unpack_extras(std::string_view packed) {
  using binary::sized_head;
  Extras extras;
  for (binary::Input input{packed}; !input.empty();) {
    // clang-format off
    switch (input.varint()) {
      case sized_head(kContentTypeTag): extras.content_type = input.bytes(); break;
      case sized_head(kHeadersTag): extras.headers = input.bytes(); break;
      case sized_head(kMetaTag): extras.meta = input.bytes(); break;
      case kTtlTag * 2: extras.ttl = binary::unzigzag(input.varint()); break;
      case kDelayTag * 2: extras.delay = binary::unzigzag(input.varint()); break;
      case kMaxAttemptsTag * 2: extras.max_attempts = binary::unzigzag(input.varint()); break;
      case sized_head(kOpaqueTag): extras.opaque = input.bytes(); break;
      case kAtTag * 2: extras.at = binary::unzigzag(input.varint()); break;
      case sized_head(kKeyTag): extras.key = input.bytes(); break;
      case sized_head(kUniqueTag): extras.unique = input.bytes(); break;
      default: throw binary::Malformed{"a message has an unknown field"};
    }
    // clang-format on
  }
  return extras;
}

Headers unpack_headers(std::string_view packed);

// What holds under any settings, whoever sent them.
Fault check_extras(const Extras& extras);

}  // namespace blaster
