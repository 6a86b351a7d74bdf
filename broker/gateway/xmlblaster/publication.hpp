#pragma once

// A published message's key and qos. Parsing throws XmlBlasterError.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "broker/gateway/xmlblaster/qos_extension.hpp"
#include "broker/gateway/xmlblaster/session_name.hpp"
#include "broker/log/slice.hpp"
#include "config/xml/element.hpp"

namespace blaster::xmlblaster {

struct PublishKey {
  std::string oid;
  std::string domain;
  std::string content_type;
  Headers attributes;  // All others.
  std::string meta;

  static PublishKey parse(std::string_view text);
};

struct PtpDestination {
  SessionName name;
  bool force_queuing = false;
};

struct PublishQos {
  std::int32_t priority = kDefaultPriority;
  bool persistent = false;
  bool retain = true;
  std::optional<std::int64_t> ttl;
  Headers headers;
  TopicOptions options = write_options();  // Its `opaque` is `extension`, encoded.
  QosExtension extension;
  std::vector<PtpDestination> destinations;
  bool subscribable = true;
  std::optional<bool> consumable;  // Empty unless it names a <msgDistributor>.

  // Only a `cluster_node` may name a route, and a sender in place of `caller`.
  static PublishQos parse(std::string_view text, const SessionName& caller, bool cluster_node);
  static PublishQos read(const xml::Element& root, const SessionName& caller, bool cluster_node);
};

}  // namespace blaster::xmlblaster
