#pragma once

#include "broker/link/message_codec.hpp"
#include "broker/link/send_queue.hpp"
#include "broker/session/common/session_context.hpp"
#include "broker/session/requests/requests.hpp"

namespace blaster {

constexpr Millis kLongestRequestWait = std::chrono::hours{1};

// The requests that cross one link, either way. A `request` frame has a varint for its
// RequestAddress, and then messages. A `response` frame is a Response. Only the node where a
// request entered knows its `wait`; the others keep it until it is answered or cancelled.
class RequestLink final : public LinkService, Requests::Asker, SendQueue::Sender {
 public:
  static constexpr std::array kFrames{FrameKind::request, FrameKind::response};
  // The link must have its InterestServer and GroupLink.
  RequestLink(SessionContext& node, Link& link);

  void send(Slice requests, RequestAddress address);
  void cancel_ticket(std::uint64_t ticket, std::uint32_t count);
  bool congested() const { return !outgoing_ || !outgoing_->empty(); }
  std::weak_ptr<const void> watch() const { return lifetime_.watch(); }

 private:
  void receive(FrameKind kind, binary::Input body) override;
  void close() override;
  void respond(const Response& response, const std::string& id) override;
  void send_frame(FrameKind kind, std::uint64_t id, Slice& requests) override;
  void emptied() override;
  void take_requests(binary::Input body);
  void hand_down(const Slice& requests, RequestAddress address);
  void hand_up(Slice requests);

  SessionContext& node_;
  Link& link_;
  MessageEncoder encoder_;
  MessageDecoder decoder_;
  // Until the link closes. Answers that need no pieces pass both.
  std::optional<SendQueue> outgoing_;
  std::optional<SendQueue> large_answers_;
  std::size_t answer_bytes_ = 0;                // Since that was last empty.
  std::pair<EnvelopePtr, EnvelopePtr> routed_;  // The last from below, and with this node added.
  Lifetime lifetime_;
};

}  // namespace blaster
