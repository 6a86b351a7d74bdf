#include "client/wire/reading/binary_request.hpp"

#include <cmath>

#include "client/wire/binary.hpp"
#include "client/wire/text.hpp"

namespace blaster::reading {
namespace {

using binary::Input;
using binary::Malformed;

bool is_sound(const Position& /*position*/) { return true; }
bool is_sound(const Header& /*header*/) { return true; }
bool is_sound(const Scalar& scalar) { return scalar.number.has_value() != scalar.text.has_value(); }
bool is_sound(const Where& where) {
  if (where.kind == Where::Kind::set) return where.operands.empty();
  if (!where.set.empty() || where.from || where.to) return false;
  return where.kind == Where::Kind::none ? where.operands.size() == 1
                                         : where.kind < Where::Kind::none;
}

template <class T>
void take_member(RequestBuilder& builder, Input& input, bool sized, T& member);

template <class T>
void take_record(RequestBuilder& builder, Input input, T& record) {
  std::uint64_t seen = 0;
  while (!input.empty()) {
    const auto head = input.varint();
    const auto before = seen;
    T::fields(record, [&](unsigned tag, std::string_view /*name*/, auto& member) {
      if (tag != head / 2) return;
      seen |= std::uint64_t{1} << tag;
      take_member(builder, input, head % 2 != 0, member);
    });
    if (seen == before) throw Malformed{"a member is unknown or given twice"};
  }
  if (!is_sound(record)) throw Malformed{"its members do not go together"};
}

template <class T>
void take_number(Input& input, T& number) {
  const auto raw = input.varint();
  if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
    if (raw > (std::is_enum_v<T> ? 0xff : 1)) throw Malformed{"the value is out of range"};
    number = static_cast<T>(raw);
  } else {
    if constexpr (std::is_same_v<T, double>) {
      number = std::bit_cast<double>(raw);
    } else {
      number = std::is_signed_v<T> ? static_cast<T>(binary::unzigzag(raw)) : static_cast<T>(raw);
    }
    if (!(std::abs(static_cast<double>(number)) < static_cast<double>(kNumberBound))) {
      throw Malformed{"numbers must stay below 2^53"};
    }
  }
}

template <class T>
void take_checked(RequestBuilder& builder, Input& input, T& value) {
  if constexpr (binary::detail::Scalar<T>) {
    take_number(input, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto text = input.bytes();
    if (!is_utf8(text)) throw Malformed{"text must be UTF-8"};
    value.append(text);
  } else if constexpr (binary::detail::kIsVector<T>) {
    for (auto items = input.nested(); !items.empty();) {
      builder.count_item();
      take_checked(builder, items, value.emplace_back());
    }
  } else {
    take_record(builder, input.nested(), value);
  }
}

template <class T>
void take_member(RequestBuilder& builder, Input& input, bool sized, T& member) {
  if constexpr (binary::detail::kIsOptional<T>) {
    member = typename T::value_type{};
    take_member(builder, input, sized, *member);
  } else {
    if (sized == binary::detail::Scalar<T>) throw Malformed{"it has the wrong type"};
    take_checked(builder, input, member);
  }
}

void take_request_field(RequestBuilder& builder, Input& input, bool sized, const Field& field) {
  auto& request = builder.request();
  if (sized && field.name == "data") {
    request.data.emplace(input.bytes());
  } else if (sized && field.name == "id") {
    const auto id = input.bytes();
    if (!is_id(id)) throw Malformed{"it must be the JSON text of a number or a short string"};
    request.id.append(id);
  } else {
    std::visit([&](auto* member) { take_member(builder, input, sized, *member); }, field.slot);
  }
}

}  // namespace

void read_binary(RequestBuilder& builder, std::string_view body) {
  const Field* field = nullptr;
  try {
    for (Input input{body}; !input.empty(); field = nullptr) {
      const auto head = input.varint();
      field = builder.find(head / 2);
      if (field == nullptr) refuse("no op has a field with tag " + std::to_string(head / 2));
      builder.give(*field);
      take_request_field(builder, input, head % 2 != 0, *field);
    }
  } catch (const Malformed& problem) {
    refuse((field != nullptr ? quoted(field->name) : "the frame") +
           " cannot be read: " + problem.what());
  }
  // A zero is left out of a frame, so this is the one required field that may be missing.
  if (builder.request().op == Op::ack && !builder.has(*builder.find("seq")))
    builder.give(*builder.find("seq"));
  builder.check();
}

std::string_view resync_binary_id(const RequestBuilder& builder, std::string_view body) {
  try {
    for (Input input{body}; !input.empty();) {
      const auto head = input.varint();
      if (head % 2 == 0) {
        input.varint();
        continue;
      }
      const auto bytes = input.bytes();
      if (builder.find(head / 2) == builder.find("id") && is_id(bytes)) return bytes;
    }
  } catch (const Malformed&) {
    return {};
  }
  return {};
}

}  // namespace blaster::reading
