#pragma once

#include "broker/link/message_codec.hpp"
#include "broker/session/requests/requests.hpp"
#include "broker/session/session_context.hpp"

namespace blaster {

constexpr Millis kLongestRequestWait = std::chrono::hours{1};

// The requests that cross one link, either way. A `request` frame has the varints of a
// RequestAddress and of the milliseconds left, and then messages. A `response` frame is a Response.
class RequestLink final : public LinkService, Requests::Asker {
 public:
  static constexpr std::array kFrames{FrameKind::request, FrameKind::response};
  // The link must have its InterestServer.
  RequestLink(SessionContext& node, Link& link);

  // Takes as many off the front as go into one frame.
  void send(Slice& requests, RequestAddress address, Millis wait);
  void cancel_ticket(std::uint64_t ticket);
  bool congested() const { return link_.congested(); }
  std::weak_ptr<const void> watch() const { return lifetime_.watch(); }

 private:
  void receive(FrameKind kind, binary::Input body) override;
  void close() override;
  void respond(const Response& response, const std::string& id) override;
  void take_requests(binary::Input body);
  void hand_down(const Slice& requests, RequestAddress address);
  void hand_up(Slice requests);

  SessionContext& node_;
  Link& link_;
  MessageEncoder encoder_;
  MessageDecoder decoder_;
  std::pair<EnvelopePtr, EnvelopePtr> routed_;  // The last from below, and with this node added.
  Lifetime lifetime_;
};

}  // namespace blaster
