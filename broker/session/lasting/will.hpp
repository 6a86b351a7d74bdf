#pragma once

#include "broker/log/message.hpp"
#include "client/wire/binary.hpp"

namespace blaster {

// A publish that waits to be made. It borrows its text, and is part of the store's format.
struct Will {
  std::string_view domain;
  std::string_view topic;
  std::string_view payload;
  std::string_view extras;
  std::optional<std::int64_t> priority;
  bool persistent = false;
  bool retain = false;
  bool erases = false;
  std::string_view dedupe;  // A persistent one has a key, since a crash may repeat it.

  static std::string encode(const Write& publish, std::string_view dedupe) {
    ByteBuffer packed;
    return binary::encode(Will{publish.domain, publish.topic, publish.payload,
                               pack_extras(packed, publish.extras), publish.priority,
                               publish.persistent.value_or(false), publish.retain.value_or(true),
                               publish.erases, dedupe});
  }

  Write to_write() const {
    Write write{.op = Op::publish, .domain = domain, .topic = topic};
    write.payload = payload;
    write.persistent = persistent;
    write.retain = retain;
    write.priority = priority;
    write.extras = unpack_extras(extras);
    write.erases = erases;
    write.dedupe = dedupe;
    return write;
  }

  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "topic", self.topic);
    visit(3, "payload", self.payload);
    visit(4, "extras", self.extras);
    visit(5, "priority", self.priority);
    visit(6, "persistent", self.persistent);
    visit(7, "retain", self.retain);
    visit(8, "erases", self.erases);
    visit(9, "dedupe", self.dedupe);
  }
};

}  // namespace blaster
