#pragma once

#include <cstdint>
#include <string_view>

// Starts the function that libFuzzer calls with each input.
#define BLASTER_FUZZ(input)                                                           \
  static void fuzz(std::string_view);                                                 \
  extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) { \
    fuzz({reinterpret_cast<const char*>(data), size});                                \
    return 0;                                                                         \
  }                                                                                   \
  static void fuzz(std::string_view input)  // NOLINT(bugprone-macro-parentheses)
