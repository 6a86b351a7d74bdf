#pragma once

#include "client/wire/reading/request_builder.hpp"

namespace blaster::reading {

// Fills a form from a request frame's body. Unlike binary::decode it trusts nothing: it takes what
// JSON could have said and no more. Throws Refused.
void read_binary(RequestBuilder& builder, std::string_view body);

// The id in a body that was refused; empty if there is none to be found.
std::string_view resync_binary_id(const RequestBuilder& builder, std::string_view body);

}  // namespace blaster::reading
