#include "client/wire/frames.hpp"

#include "client/wire/binary.hpp"
#include "client/wire/members.hpp"

namespace blaster::frames {
namespace {

using binary::detail::put_sized;

template <class T>
void put_for_client(std::string& out, const T& record) {
  for_present_members(record, [&]<class M>(unsigned tag, std::string_view name, const M& member) {
    if constexpr (std::is_same_v<M, std::optional<std::vector<Event>>>) {
      binary::put_varint(out, tag * 2 + 1);
      put_sized(out, [&] {
        for (const auto& event : *member) put_sized(out, [&] { put_for_client(out, event); });
      });
    } else if (!is_for_nodes(name)) {
      binary::detail::put_field(out, tag, member);
    }
  });
}

template <class T>
Result<Incoming> decode_incoming(std::string_view body) {
  Result<Incoming> incoming{Incoming{std::in_place_type<T>}};
  binary::decode(binary::Input{body}, std::get<T>(*incoming));
  return incoming;
}

}  // namespace

std::optional<Frame> take(std::string_view& frames) {
  const auto all = std::exchange(frames, {});
  if (all.empty()) return {};
  try {
    binary::Input input{all.substr(1)};
    const auto body = input.bytes();
    frames = input.rest();
    return Frame{static_cast<Kind>(all[0]), body};
  } catch (const binary::Malformed&) {
    return {};
  }
}

void append_head(std::string& out, Kind kind, std::size_t body_bytes) {
  const auto start = out.size();
  out.resize(start + head_bytes(body_bytes));
  put_head(&out[start], kind, body_bytes);
}

void append(std::string& out, const Request& request) { append_request(out, request); }

void append(std::string& out, const Reply& reply) {
  out.push_back(static_cast<char>(Kind::reply));
  put_sized(out, [&] { put_for_client(out, reply); });
}

void append(std::string& out, const Event& event) {
  out.push_back(static_cast<char>(Kind::event));
  put_sized(out, [&] { put_for_client(out, event); });
}

Result<Incoming> read_incoming(std::string_view& frames) {
  const auto frame = take(frames);
  if (!frame) return Error{Code::bad_request, "a frame is cut short"};
  try {
    if (frame->kind == Kind::event) return decode_incoming<Event>(frame->body);
    if (frame->kind == Kind::reply) return decode_incoming<Reply>(frame->body);
    return Error{Code::bad_request, "a frame is neither a reply nor an event"};
  } catch (const binary::Malformed& problem) {
    return Error{Code::bad_request, problem.what()};
  }
}

}  // namespace blaster::frames
