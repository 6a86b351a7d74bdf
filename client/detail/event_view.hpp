#pragma once

#include "client/wire/binary.hpp"
#include "client/wire/event.hpp"

namespace blaster::client::detail {

// The members of an encoded Event by which it is routed and resumed, under Event's tags. The whole
// is decoded only by the thread that takes it, so its strings are made and freed there.
struct EventView {
  std::string_view body;  // All of it. The other members point into this.

  Event::Kind kind{};
  std::string_view sub;
  std::string_view domain;
  std::string_view topic;
  std::string_view log;
  Seq seq = 0;
  std::int64_t time = 0;
  std::string_view route;  // Still encoded.
  std::string_view mid;
  bool initial = false;
  bool dirty = false;
  bool reset = false;

  // Throws binary::Malformed. Flattened, as the walk over `fields` is slow unless it is all inline.
  [[gnu::flatten]] void read(std::string_view encoded) {
    body = encoded;
    binary::decode(binary::Input{encoded}, *this);
  }

  // The node at which it was published: the route's first item, after its length.
  std::string_view entry_node() const {
    try {
      return route.empty() ? "" : binary::Input{route}.bytes();
    } catch (const binary::Malformed&) {
      return {};  // Whoever takes the event is told.
    }
  }

  static void fields(auto& self, auto&& visit) {
    visit(1, "op", self.kind);
    visit(2, "sub", self.sub);
    visit(3, "domain", self.domain);
    visit(4, "topic", self.topic);
    visit(9, "log", self.log);
    visit(10, "seq", self.seq);
    visit(11, "time", self.time);
    visit(13, "route", self.route);
    visit(14, "mid", self.mid);
    visit(17, "initial", self.initial);
    visit(18, "dirty", self.dirty);
    visit(20, "reset", self.reset);
  }
};

}  // namespace blaster::client::detail
