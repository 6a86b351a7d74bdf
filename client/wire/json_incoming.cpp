// Reading a node's JSON, for clients.

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/stream_parser.hpp>

#include "client/wire/binary.hpp"
#include "client/wire/json.hpp"
#include "client/wire/members.hpp"
#include "client/wire/text.hpp"

namespace blaster::json {
namespace {

// All of these throw when a value has the wrong type.

template <class T>
void read_record(const boost::json::object& object, T& record);

template <class T>
void read_value(const boost::json::value& value, T& member) {
  if constexpr (binary::detail::kIsOptional<T>) {
    member = typename T::value_type{};
    read_value(value, *member);
  } else if constexpr (std::is_same_v<T, bool>) {
    member = value.as_bool();
  } else if constexpr (std::is_arithmetic_v<T>) {
    member = value.to_number<T>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    member = std::string_view{value.as_string()};
  } else if constexpr (std::is_same_v<T, Event::Kind>) {
    const auto* found =
        std::find(kEventNames.begin(), kEventNames.end(), std::string_view{value.as_string()});
    if (found == kEventNames.end()) throw std::invalid_argument{"unknown op"};
    member = static_cast<Event::Kind>(found - kEventNames.begin());
  } else if constexpr (std::is_same_v<T, Scalar>) {
    value.is_string() ? read_value(value, member.text) : read_value(value, member.number);
  } else if constexpr (std::is_same_v<T, Headers>) {
    for (const auto& pair : value.as_object()) {
      member.push_back({std::string{pair.key()}, std::string{pair.value().as_string()}});
    }
  } else if constexpr (binary::detail::kIsVector<T>) {
    for (const auto& item : value.as_array()) read_value(item, member.emplace_back());
  } else {
    read_record(value.as_object(), member);
  }
}

Fault read_error(const boost::json::object& object) {
  if (!object.contains("code")) return {};
  return Error{code_named(object.at("code").as_string()).value_or(Code::bad_request),
               std::string{object.at("message").as_string()}};
}

// The members that are not simply a value under their own name.
bool read_special(const boost::json::object& object, std::string_view name, auto& member) {
  if (name == "id" && object.contains("id")) {
    member = boost::json::serialize(object.at("id"));
    return true;
  }
  if (name != "data" || !object.contains("data64")) return false;
  auto bytes = from_base64(object.at("data64").as_string());
  if (!bytes) throw std::invalid_argument{"data64 is not base64"};
  member = std::move(*bytes);
  return true;
}

template <class T>
void read_record(const boost::json::object& object, T& record) {
  T::fields(record, [&]<class M>(unsigned, std::string_view name, M& member) {
    if constexpr (std::is_same_v<M, Fault>) {
      member = read_error(object);
    } else if constexpr (!std::is_same_v<M, std::optional<TopicOptions>>) {
      if constexpr (std::is_same_v<M, std::string> ||
                    std::is_same_v<M, std::optional<std::string>>) {
        if (read_special(object, name, member)) return;
      }
      if (const auto* value = object.if_contains(name)) read_value(*value, member);
    }
  });
}

}  // namespace

Result<Incoming> read_incoming(std::string_view& text) {
  const auto all = std::exchange(text, {});
  try {
    boost::json::stream_parser parser;
    const auto length = parser.write_some(all);
    text = all.substr(length);
    const auto value = parser.release();
    const auto& object = value.as_object();
    const auto& op = object.at("op").as_string();
    Incoming incoming;
    if (op != "ok" && (op != "error" || object.contains("sub"))) incoming.emplace<Event>();
    std::visit([&](auto& record) { read_record(object, record); }, incoming);
    return incoming;
  } catch (const std::exception& problem) {
    return Error{Code::bad_request, std::string{"neither a reply nor an event: "} + problem.what()};
  }
}

}  // namespace blaster::json
