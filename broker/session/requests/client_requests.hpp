#pragma once

#include "broker/session/common/session_context.hpp"
#include "broker/session/requests/requests.hpp"

namespace blaster {

// One connection's `request` and `reply`. Requests that arrive together go on as one block.
class ClientRequests final : Requests::Asker {
 public:
  ClientRequests(SessionContext& node, ClientSink& client, const Caller& caller)
      : Asker{*node.requests}, node_{node}, client_{client}, caller_{caller} {}

  // As RequestSink::write and flush.
  void write(const Write& write);
  void flush();

 private:
  void respond(const Response& response, const std::string& id) override;
  Fault gather(const Write& write, const Body& body);
  Fault begin_block(std::string_view domain);
  Fault answer(const Write& write, const Body& body);
  void send_refusal(std::string_view id, const Error& reason);

  SessionContext& node_;
  ClientSink& client_;
  const Caller& caller_;
  EnvelopePtr envelope_;  // That of the last block.
  NameFilter writable_;
  Millis wait_{};
  bool gathering_ = false;
};

}  // namespace blaster
