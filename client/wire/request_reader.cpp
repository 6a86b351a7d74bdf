#include "client/wire/request_reader.hpp"

#include "client/wire/frames.hpp"
#include "client/wire/json_string.hpp"
#include "client/wire/reading/binary_request.hpp"
#include "client/wire/reading/json_request.hpp"

namespace blaster {

using json::skip_blanks;

class RequestReader::State {
 public:
  State() : own{std::make_unique<Request>()}, builder{*own} {}
  explicit State(Request& into) : builder{into} {}

  Fault read_object(std::string_view& text, std::optional<Op> op) {
    builder.clear();
    skip_blanks(text);
    try {
      text.remove_prefix(json.read(text, op));
      skip_blanks(text);
      return {};
    } catch (reading::Refused& refused) {
      const auto remains = reading::resync(text);
      if (builder.request().id.empty()) builder.request().id = remains.id;
      text.remove_prefix(remains.length);
      skip_blanks(text);
      return std::move(refused.error);
    }
  }

  std::unique_ptr<Request> own;
  reading::RequestBuilder builder;
  reading::JsonRequest json{builder};
};

RequestReader::RequestReader() : state_{std::make_unique<State>()} {}
RequestReader::RequestReader(Request& into) : state_{std::make_unique<State>(into)} {}
RequestReader::~RequestReader() = default;

Request& RequestReader::request() { return state_->builder.request(); }

Fault RequestReader::read_json(std::string_view& text) {
  return state_->read_object(text, std::nullopt);
}

Fault RequestReader::read_body(Op op, std::string_view body) {
  // A body is often a file, which an editor may have started with a byte order mark.
  if (body.starts_with("\xef\xbb\xbf")) body.remove_prefix(3);
  skip_blanks(body);
  if (body.empty()) body = "{}";
  if (auto fault = state_->read_object(body, op)) return fault;
  if (body.empty()) return {};
  return Error{Code::bad_request, "the body goes on after its object; send one object per request"};
}

Fault RequestReader::read_frame(std::string_view& frames) {
  auto& builder = state_->builder;
  builder.clear();
  const auto frame = frames::take(frames);
  if (!frame) return Error{Code::bad_request, "a frame is cut short; send whole frames only"};
  try {
    if (frame->kind != frames::Kind::request)
      reading::refuse("a client sends frames of kind 1 only");
    reading::read_binary(builder, frame->body);
    return {};
  } catch (reading::Refused& refused) {
    builder.request().id = reading::resync_binary_id(builder, frame->body);
    return std::move(refused.error);
  }
}

}  // namespace blaster
