#pragma once

#include <optional>
#include <string>

#include "broker/gateway/xmlblaster/ptp_router.hpp"

namespace blaster::xmlblaster {

// One connection's `publish` and `publishOneway`. It remembers the keys and the last qos that it
// parsed, as later messages mostly repeat them.
class SocketPublisher {
 public:
  SocketPublisher(SocketContext& context, SessionTable& session_table, PtpRouter& ptp_router)
      : context_{context}, session_table_{session_table}, ptp_router_{ptp_router} {}

  // `call` is null for publishOneway. Throws BrokenStream, or XmlBlasterError; the messages before
  // the refused one are then published, and with a `call` none after it.
  void publish(UserSession& session, std::string_view body, const SocketCallPtr& call);

 private:
  void publish_one(UserSession& session, const MsgUnit& unit, const SocketCallPtr& call);
  std::optional<std::string> answer_at_once(UserSession& session, std::string_view content);
  void read_key(std::string_view text);
  void read_qos(const UserSession& session, std::string_view text);
  bool comes_from_its_master() const;
  Request request_for(std::string_view content);

  SocketContext& context_;
  SessionTable& session_table_;
  PtpRouter& ptp_router_;

  PublishKey key_;
  std::optional<std::string> qos_text_;
  std::string qos_secret_;  // Of the session for which `qos_` was parsed.
  bool qos_from_node_ = false;
  PublishQos qos_;
};

}  // namespace blaster::xmlblaster
