#pragma once

#include "client/wire/reading/form.hpp"

namespace blaster::reading {

// Fills a form from a request frame's body. Unlike binary::decode it trusts nothing: it takes what
// JSON could have said and no more. Throws Refused.
void read_binary(Form& form, std::string_view body);

// The id in a body that was refused; empty if there is none to be found.
std::string_view salvage_binary_id(const Form& form, std::string_view body);

}  // namespace blaster::reading
