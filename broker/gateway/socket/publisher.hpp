#pragma once

#include <optional>
#include <string>

#include "broker/gateway/socket/post.hpp"
#include "broker/gateway/socket/publication.hpp"

namespace blaster::xmlblaster {

// One connection's `publish` and `publishOneway`. It remembers the last key and qos that it parsed,
// as the next message mostly repeats them.
class Publisher {
 public:
  Publisher(Context& context, Post& post) : context_{context}, post_{post} {}

  // `call` is null for publishOneway. Throws BrokenStream, or Refusal; the messages before the
  // refused one are then published, and with a `call` none after it.
  void publish(UserSession& session, std::string_view body, const CallPtr& call);

 private:
  void publish_one(UserSession& session, const Unit& unit, const CallPtr& call);
  void read_key(std::string_view text);
  void read_qos(const UserSession& session, std::string_view text);
  Request request_for(std::string_view content);

  Context& context_;
  Post& post_;

  std::optional<std::string> key_text_;
  PublishKey key_;
  std::optional<std::string> qos_text_;
  std::string qos_secret_;  // Of the session for which `qos_` was parsed.
  bool qos_from_node_ = false;
  PublishQos qos_;
};

}  // namespace blaster::xmlblaster
