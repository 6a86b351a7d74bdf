#pragma once

// Which fields each public op takes.

#include <string_view>
#include <vector>

#include "client/wire/op.hpp"

namespace blaster {

// Fields go by their JSON names, separated by spaces; `data` stands for `data64` too.
struct OpFields {
  Op op;
  std::string_view required;  // `a|b` asks for one of the two.
  std::string_view optional;
};

const std::vector<OpFields>& public_ops();

// Required and optional alike, without `op` and `id`.
std::vector<std::string_view> fields_of(Op op);

std::vector<std::string_view> split_names(std::string_view names, std::string_view separators);

}  // namespace blaster
