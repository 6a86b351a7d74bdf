#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/wire/types.hpp"

namespace blaster::xmlblaster {

// What a header cannot say of the clientProperty that it stands for.
struct PropertyForm {
  std::string name;
  std::string type;
  std::string charset;
  bool binary = false;  // The value is not text, so the header holds it in base64.

  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "type", self.type);
    visit(3, "charset", self.charset);
    visit(4, "binary", self.binary);
  }
};

struct RouteEntry {
  std::string node;
  std::int64_t nanos = 0;
  bool dirty_read = false;

  static void fields(auto& self, auto&& visit) {
    visit(1, "node", self.node);
    visit(2, "nanos", self.nanos);
    visit(3, "dirtyRead", self.dirty_read);
  }
};

// The part of a qos that only SOCKET receivers understand. It travels through the cluster as
// TopicOptions::opaque, and should be equal from one message to the next, so that they can share
// an envelope.
struct QosExtension {
  std::string sender;  // The session's full name.
  std::string markup;  // Elements that receivers get as they are.
  std::optional<std::int64_t> life_time;
  bool force_destroy = false;
  std::vector<PropertyForm> forms;
  std::vector<RouteEntry> route;  // The xmlBlaster nodes that it came through.

  // Of a point-to-point message.
  std::int64_t nanos = 0;
  std::int64_t to_session = 0;
  bool force_queuing = false;
  std::string domain;   // The key's. The inbox may be in another.
  std::string to_node;  // If it goes there by way of an xmlBlaster node.

  static void fields(auto& self, auto&& visit) {
    visit(1, "sender", self.sender);
    visit(2, "markup", self.markup);
    visit(3, "lifeTime", self.life_time);
    visit(4, "forceDestroy", self.force_destroy);
    visit(5, "forms", self.forms);
    visit(6, "route", self.route);
    visit(7, "nanos", self.nanos);
    visit(8, "toSession", self.to_session);
    visit(9, "forceQueuing", self.force_queuing);
    visit(10, "domain", self.domain);
    visit(11, "toNode", self.to_node);
  }
};

// What xmlBlaster's ways with topics ask of the core, on every publish, send and erase.
inline TopicOptions write_options(std::string extension = {}) {
  return {
      .opaque = std::move(extension), .keep_key = true, .rising_time = true, .literal_topic = true};
}

}  // namespace blaster::xmlblaster
