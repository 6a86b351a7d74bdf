#pragma once

// Slices in records. This is the store's format.

#include "broker/log/slice.hpp"

namespace blaster {

void append_stored(std::string& out, const Slice& slice);
std::string stored_form(const Slice& slice);

// Takes one slice off the front. A message of format 1 becomes a slice of one, and takes all.
// Throws binary::Malformed.
Slice take_stored(binary::Input& input);
Slice from_stored(std::string_view bytes);

}  // namespace blaster
