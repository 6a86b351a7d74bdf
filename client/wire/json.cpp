#include "client/wire/json.hpp"

#include <array>
#include <charconv>

#include "client/wire/binary.hpp"
#include "client/wire/json_string.hpp"
#include "client/wire/members.hpp"
#include "client/wire/text.hpp"

namespace blaster::json {
namespace {

using binary::detail::kIsOptional;
using binary::detail::kIsVector;

// If the text is not UTF-8, it only returns false.
bool append_escaped(std::string& out, std::string_view text) {
  thread_local ByteBuffer body;
  const bool whole = escape(body, text);
  out.append(body.view());
  body.clear();
  return whole;
}

template <class Number>
void append_digits(std::string& out, Number number) {
  std::array<char, 32> digits;  // NOLINT(cppcoreguidelines-pro-type-member-init): written next.
  const auto* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  out.append(digits.data(), static_cast<std::size_t>(end - digits.data()));
}

// Writes one object, member by member.
class ObjectWriter {
 public:
  explicit ObjectWriter(std::string& out) : out_{out} {}

  // Leaves out an empty optional.
  template <class T>
  void put(std::string_view name, const T& value) {
    if constexpr (kIsOptional<T>) {
      if (value) put(name, *value);
    } else if constexpr (std::is_same_v<T, Error>) {
      put("code", name_of(value.code));
      put("message", value.message);
    } else if constexpr (std::is_same_v<T, std::string>) {
      if (name == "data") return append_payload(separated(), value);
      name == "id" ? void(key(name).append(value)) : append_string(key(name), value);
    } else {
      put_value(key(name), value);
    }
  }

  // Leaves out what is empty or zero, too.
  template <class T>
  void put_if_set(std::string_view name, const T& value) {
    if constexpr (requires { value.empty(); }) {
      if (value.empty()) return;
    } else if constexpr (!kIsOptional<T>) {
      if (value == T{}) return;
    }
    put(name, value);
  }

  void close() { out_.append(next_ == '{' ? "{}" : "}"); }

  template <class T>
  static void put_value(std::string& out, const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      out.append(value ? "true" : "false");
    } else if constexpr (std::is_arithmetic_v<T>) {
      append_digits(out, value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      append_string(out, value);
    } else if constexpr (std::is_same_v<T, Headers>) {
      append_headers(out, value);
    } else if constexpr (std::is_same_v<T, Event>) {
      append(out, value);
    } else if constexpr (kIsVector<T>) {
      out.push_back('[');
      for (const auto& item : value) {
        if (&item != value.data()) out.push_back(',');
        put_value(out, item);
      }
      out.push_back(']');
    } else {
      put_record(out, value);
    }
  }

 private:
  std::string& separated() {
    out_.push_back(std::exchange(next_, ','));
    return out_;
  }

  std::string& key(std::string_view name) {
    separated().push_back('"');
    out_.append(name);
    out_.push_back('"');
    out_.push_back(':');
    return out_;
  }

  static void put_record(std::string& out, const Scalar& scalar) {
    scalar.number ? append_digits(out, *scalar.number)
                  : append_string(out, scalar.text.value_or(""));
  }

  static void put_record(std::string& out, const Where& where) {
    ObjectWriter object{out};
    if (where.kind == Where::Kind::set) {
      object.put("set", where.set);
      object.put("from", where.from);
      object.put("to", where.to);
    } else if (where.kind == Where::Kind::none && where.operands.size() == 1) {
      object.put("not", where.operands[0]);
    } else {
      const bool none = where.kind == Where::Kind::none;  // Malformed, and refused as such.
      object.put(none ? "not" : where.kind == Where::Kind::all ? "and" : "or", where.operands);
    }
    object.close();
  }

  static void put_record(std::string& out, const Job& job) {
    ObjectWriter object{out};
    for_present_members(job, [&](unsigned, std::string_view name, const auto& member) {
      if (!job.escaped || name != "data") return object.put(name, member);
      object.key(name).append(1, '"').append(job.data).push_back('"');
    });
    object.close();
  }

  template <class T>
  static void put_record(std::string& out, const T& record) {
    ObjectWriter object{out};
    T::fields(record, [&](unsigned, std::string_view name, const auto& member) {
      object.put(name, member);
    });
    object.close();
  }

  std::string& out_;
  char next_ = '{';
};

template <class T>
constexpr bool kHasJsonForm = !std::is_enum_v<T> && !std::is_same_v<T, std::optional<TopicOptions>>;

// Whether an event has this member even when it is empty.
bool always_has(const Event& event, std::string_view name) {
  using Kind = Event::Kind;
  const bool has_value = event.kind == Kind::message || event.kind == Kind::correct;
  if (name == "domain") return event.kind != Kind::error;
  if (name == "topic") return has_value || event.kind == Kind::erased;
  if (name == "data") return has_value && !event.erased;
  if (name == "route") return has_value;
  return name == "seq" && !event.log.empty();
}

}  // namespace

void append_string(std::string& out, std::string_view text) {
  out.push_back('"');
  if (!append_escaped(out, text)) append_escaped(out, as_utf8(text));
  out.push_back('"');
}

void append_payload(std::string& out, std::string_view bytes) {
  const auto start = out.size();
  if (!append_escaped(out.append(R"("data":")"), bytes)) {
    out.resize(start);
    append_base64(out.append(R"("data64":")"), bytes);
  }
  out.push_back('"');
}

void append_number(std::string& out, std::int64_t number) { append_digits(out, number); }

void append_names(std::string& out, const Names& names) { ObjectWriter::put_value(out, names); }

void append_headers(std::string& out, const Headers& headers) {
  out.push_back('{');
  for (const auto& header : headers) {
    if (&header != headers.data()) out.push_back(',');
    append_string(out, header.name);
    out.push_back(':');
    append_string(out, header.value);
  }
  out.push_back('}');
}

void append(std::string& out, const Request& request) {
  ObjectWriter object{out};
  object.put("op", name_of(request.op));
  Request::fields(request, [&]<class T>(unsigned, std::string_view name, const T& member) {
    if constexpr (kHasJsonForm<T>) {
      if (name == "count" && request.op == Op::query) {
        object.put_if_set(name, request.count.value_or(0) != 0);
      } else if (name == "seq" && request.op == Op::ack) {
        object.put(name, member);
      } else {
        object.put_if_set(name, member);
      }
    }
  });
  object.close();
}

void append(std::string& out, const Event& event) {
  ObjectWriter object{out};
  const auto kind = static_cast<std::size_t>(event.kind);
  object.put("op", kind < kEventNames.size() ? kEventNames[kind] : "unknown");
  Event::fields(event, [&]<class T>(unsigned, std::string_view name, const T& member) {
    if constexpr (kHasJsonForm<T>) {
      if (is_for_nodes(name)) return;
      always_has(event, name) ? object.put(name, member) : object.put_if_set(name, member);
    }
  });
  object.close();
}

void append(std::string& out, const Reply& reply) {
  ObjectWriter object{out};
  object.put("op", std::string_view{reply.error ? "error" : "ok"});
  for_present_members(reply, [&](unsigned, std::string_view name, const auto& member) {
    if (!is_for_nodes(name)) object.put_if_set(name, member);
  });
  object.close();
}

void append(std::string& out, const Job& job) { ObjectWriter::put_value(out, job); }

}  // namespace blaster::json
