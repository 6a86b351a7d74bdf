#pragma once

#include <memory>

#include "client/wire/reading/request_builder.hpp"

namespace blaster::reading {

// Fills a form from JSON as it is parsed, with no tree in between.
class JsonRequest {
 public:
  explicit JsonRequest(RequestBuilder& builder);
  ~JsonRequest();

  // Reads the object that `text` starts with and returns its length, perhaps with white space
  // after it. `op`, if set, stands in for the member of that name. Throws Refused.
  std::size_t read(std::string_view text, std::optional<Op> op);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

// What can be made out of text that was refused, and that may not be JSON at all.
struct Remains {
  std::size_t length = 0;  // Up to where the next request seems to start; never 0.
  std::string_view id;     // Empty if none was found.
};
Remains resync(std::string_view text);

}  // namespace blaster::reading
