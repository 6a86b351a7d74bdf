#pragma once

#include <memory>
#include <string_view>

#include "client/wire/request.hpp"

namespace blaster {

// Reads what clients send, in JSON or as `blaster.bin`, into one Request that it reuses.
//
//   while (!text.empty()) {
//     if (auto fault = reader.read_json(text)) refuse(reader.request().id, *fault);
//     else serve(reader.request());
//   }
//
// A request that comes back without a fault has a public op, only fields of that op, all that the
// op requires, and UTF-8 in every text but its payload. After a fault only `id` means anything: it
// is the request's if that could be read, else empty.
//
// Nothing is kept from one read to the next, so one reader can serve all of a thread's connections.
class RequestReader {
 public:
  RequestReader();
  explicit RequestReader(Request& into);  // Which outlives it.
  ~RequestReader();
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;

  // Takes one object, and the white space around it, off the front of a text message. After text
  // that is not JSON, reading goes on where the next object seems to start.
  Fault read_json(std::string_view& text);

  // The body of `POST /v1/<op>`: one object, or nothing at all.
  Fault read_body(Op op, std::string_view body);

  // Takes one frame off the front of a binary message. A frame that is cut short takes the rest.
  Fault read_frame(std::string_view& frames);

  // Valid until the next read. The caller may change it, or move from it.
  Request& request();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace blaster
