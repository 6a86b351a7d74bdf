#pragma once

#include "client/wire/error.hpp"
#include "client/wire/types.hpp"

namespace blaster {

// Something that a node sends unasked. The values that `get` returns have the same form.
struct Event {
  enum class Kind : std::uint8_t {
    message,
    correct,
    erased,
    gap,
    progress,  // Resuming after `log` and `seq` would miss nothing.
    ready,
    error,  // The subscription has ended.
  };

  Kind kind{};
  std::string sub;
  std::string domain;
  std::string topic;
  std::string data;
  std::string content_type;
  Headers headers;
  std::string meta;
  std::string log;
  Seq seq = 0;
  std::int64_t time = 0;
  std::string sender;
  Names route;
  std::string mid;
  std::optional<std::int64_t> priority;  // Empty at the default, 5.
  std::optional<std::int64_t> ttl;
  bool initial = false;
  bool dirty = false;
  bool erased = false;  // On `correct`: the topic has no value.
  bool reset = false;   // On `gap`: values seen so far may be gone; the current ones follow.
  std::string queue;    // On `ready`.
  std::string receipt;  // On a message from the inbox.
  std::optional<Error> error;
  std::string reply_to;              // On a request.
  std::optional<std::int64_t> sent;  // When the first node took a message that has waited.
  bool stale = false;                // A mirror's value, while the master is out of reach.

  // Not in JSON.
  bool persistent = false;
  std::optional<TopicOptions> options;

  static void fields(auto& self, auto&& visit) {
    visit(1, "op", self.kind);
    visit(2, "sub", self.sub);
    visit(3, "domain", self.domain);
    visit(4, "topic", self.topic);
    visit(5, "data", self.data);
    visit(6, "contentType", self.content_type);
    visit(7, "headers", self.headers);
    visit(8, "meta", self.meta);
    visit(9, "log", self.log);
    visit(10, "seq", self.seq);
    visit(11, "time", self.time);
    visit(12, "sender", self.sender);
    visit(13, "route", self.route);
    visit(14, "mid", self.mid);
    visit(15, "priority", self.priority);
    visit(16, "ttl", self.ttl);
    visit(17, "initial", self.initial);
    visit(18, "dirty", self.dirty);
    visit(19, "erased", self.erased);
    visit(20, "reset", self.reset);
    visit(21, "queue", self.queue);
    visit(22, "receipt", self.receipt);
    visit(23, "error", self.error);
    visit(24, "persistent", self.persistent);
    visit(25, "options", self.options);
    visit(26, "replyTo", self.reply_to);
    visit(27, "sent", self.sent);
    visit(28, "stale", self.stale);
  }
};

}  // namespace blaster
