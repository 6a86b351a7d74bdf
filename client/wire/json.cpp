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

// Appends to a string, by the end of its life. JSON comes in pieces of a few bytes, and a call to
// std::string for each takes longer than all else, so short ones are gathered first.
class JsonText {
 public:
  explicit JsonText(std::string& out) : out_{out} {}  // NOLINT(*-member-init): written before read.
  ~JsonText() { flushed(); }
  JsonText(const JsonText&) = delete;
  JsonText& operator=(const JsonText&) = delete;

  void put(char mark) {
    gather(1, [mark](char* at) { return *at = mark, at + 1; });
  }
  [[gnu::always_inline]] void put(std::string_view text) {
    if (text.size() > kGatheredBytes / 4) return void(flushed().append(text));
    gather(text.size(), [text](char* at) { return put_text(at, text); });
  }
  template <class Number>
  void put_number(Number number) {
    constexpr std::size_t kMostDigits = 32;
    gather(kMostDigits,
           [number](char* at) { return std::to_chars(at, at + kMostDigits, number).ptr; });
  }
  void put_string(std::string_view text) {
    if (const auto most = escaped_bytes_at_most(text.size()) + 2; most <= kGatheredBytes / 2) {
      return gather(most, [text](char* at) {
        return put_text(put_escaped_name(put_text(at, "\""), text), "\"");
      });
    }
    put('"');
    if (!append_escaped(flushed(), text)) append_escaped(out_, as_utf8(text));
    put('"');
  }
  // One of the protocol's own, which is short and needs no escapes.
  void put_name(char before, std::string_view name) {
    gather(name.size() + 4, [=](char* at) {
      *at++ = before;
      return put_text(put_text(put_text(at, "\""), name), "\":");
    });
  }
  std::string& flushed() { return out_.append(gathered_.data(), std::exchange(size_, 0)); }

 private:
  static constexpr std::size_t kGatheredBytes = 2048;

  // `write` takes where to write up to `most` bytes, and returns where they end.
  [[gnu::always_inline]] void gather(std::size_t most, auto write) {
    if (size_ + most > kGatheredBytes) flushed();
    size_ = static_cast<std::size_t>(write(gathered_.data() + size_) - gathered_.data());
  }

  std::string& out_;
  std::size_t size_ = 0;
  std::array<char, kGatheredBytes> gathered_;
};

// Writes one object, member by member.
class ObjectWriter {
 public:
  explicit ObjectWriter(JsonText& out) : out_{out} {}

  // Leaves out an empty optional.
  template <class T>
  void put(std::string_view name, const T& value) {
    if constexpr (kIsOptional<T>) {
      if (value) put(name, *value);
    } else if constexpr (std::is_same_v<T, Error>) {
      put("code", name_of(value.code));
      put("message", value.message);
    } else if constexpr (std::is_same_v<T, std::string>) {
      if (name == "data") return append_payload(separated().flushed(), value);
      name == "id" ? key(name).put(value) : key(name).put_string(value);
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

  void close() { out_.put(next_ == '{' ? "{}" : "}"); }

  template <class T>
  static void put_value(JsonText& out, const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      out.put(value ? "true" : "false");
    } else if constexpr (std::is_arithmetic_v<T>) {
      out.put_number(value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      out.put_string(value);
    } else if constexpr (std::is_same_v<T, Headers>) {
      put_headers(out, value);
    } else if constexpr (std::is_same_v<T, Event>) {
      append(out.flushed(), value);
    } else if constexpr (kIsVector<T>) {
      out.put('[');
      for (const auto& item : value) {
        if (&item != value.data()) out.put(',');
        put_value(out, item);
      }
      out.put(']');
    } else {
      put_record(out, value);
    }
  }

 private:
  JsonText& separated() {
    out_.put(std::exchange(next_, ','));
    return out_;
  }

  JsonText& key(std::string_view name) {
    out_.put_name(std::exchange(next_, ','), name);
    return out_;
  }

  static void put_headers(JsonText& out, const Headers& headers) {
    ObjectWriter object{out};
    for (const auto& header : headers) {
      object.separated().put_string(header.name);
      out.put(':');
      out.put_string(header.value);
    }
    object.close();
  }

  static void put_record(JsonText& out, const Scalar& scalar) {
    scalar.number ? out.put_number(*scalar.number) : out.put_string(scalar.text.value_or(""));
  }

  static void put_record(JsonText& out, const Where& where) {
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

  static void put_record(JsonText& out, const Job& job) {
    ObjectWriter object{out};
    for_present_members(job, [&](unsigned, std::string_view name, const auto& member) {
      if (!job.escaped || name != "data") return object.put(name, member);
      object.key(name).put('"');
      out.put(job.data);
      out.put('"');
    });
    object.close();
  }

  template <class T>
  static void put_record(JsonText& out, const T& record) {
    ObjectWriter object{out};
    T::fields(record, [&](unsigned, std::string_view name, const auto& member) {
      object.put(name, member);
    });
    object.close();
  }

  JsonText& out_;
  char next_ = '{';
};

void append_value(std::string& out, const auto& value) {
  JsonText text{out};
  ObjectWriter::put_value(text, value);
}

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

void append_string(std::string& out, std::string_view text) { append_value(out, text); }

void append_payload(std::string& out, std::string_view bytes) {
  const auto start = out.size();
  if (!append_escaped(out.append(R"("data":")"), bytes)) {
    out.resize(start);
    append_base64(out.append(R"("data64":")"), bytes);
  }
  out.push_back('"');
}

void append_number(std::string& out, std::int64_t number) { append_value(out, number); }

void append_names(std::string& out, const Names& names) { append_value(out, names); }

void append_headers(std::string& out, const Headers& headers) { append_value(out, headers); }

void append(std::string& out, const Request& request) {
  JsonText text{out};
  ObjectWriter object{text};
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
  JsonText text{out};
  ObjectWriter object{text};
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
  JsonText text{out};
  ObjectWriter object{text};
  object.put("op", std::string_view{reply.error ? "error" : "ok"});
  for_present_members(reply, [&](unsigned, std::string_view name, const auto& member) {
    if (!is_for_nodes(name)) object.put_if_set(name, member);
  });
  object.close();
}

void append(std::string& out, const Job& job) { append_value(out, job); }

}  // namespace blaster::json
