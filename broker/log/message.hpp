#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "client/wire/burst.hpp"
#include "client/wire/event.hpp"
#include "client/wire/op.hpp"
#include "config/xml/xpath.hpp"

namespace blaster {

constexpr std::int32_t kDefaultPriority = 5;

// The part of a topic's key that XPath sees beside its names.
struct TopicKey {
  std::string content_type;
  std::string meta;
  Headers attributes;
  bool hidden = false;

  bool operator==(const TopicKey&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "contentType", self.content_type);
    visit(2, "meta", self.meta);
    visit(3, "attributes", self.attributes);
    visit(4, "hidden", self.hidden);
  }
};

// What a run of messages from one publisher has in common. They share one immutable copy, so that
// links send it once and gateways encode it once.
struct Envelope {
  Op op{};  // publish, send or enqueue; in a log also erase, for a topic that has lost its value.
  std::string domain;
  std::uint32_t partition = 0;
  std::string content_type;
  Headers headers;
  std::string meta;
  std::string sender;
  Names route;
  Names dirty_at;        // The nodes that have delivered it as a dirty read.
  bool has_mid = false;  // It is in a dirty-read domain.
  bool persistent = false;
  bool transient = false;  // `retain` was false.
  std::optional<std::int64_t> ttl;
  std::string to;  // For `send`: the user.
  std::int64_t delay = 0;
  std::optional<std::int64_t> max_attempts;
  std::optional<XmlBlasterOptions> xmlblaster;
  std::optional<TopicKey> inherited;  // The key that XPath sees, if it is not this message's own.

  bool operator==(const Envelope&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "op", self.op);
    visit(2, "domain", self.domain);
    visit(3, "partition", self.partition);
    visit(4, "contentType", self.content_type);
    visit(5, "headers", self.headers);
    visit(6, "meta", self.meta);
    visit(7, "sender", self.sender);
    visit(8, "route", self.route);
    visit(9, "dirtyAt", self.dirty_at);
    visit(10, "hasMid", self.has_mid);
    visit(11, "persistent", self.persistent);
    visit(12, "transient", self.transient);
    visit(13, "ttl", self.ttl);
    visit(14, "to", self.to);
    visit(15, "delay", self.delay);
    visit(16, "maxAttempts", self.max_attempts);
    visit(17, "xmlblaster", self.xmlblaster);
    visit(18, "inherited", self.inherited);
  }
};
using EnvelopePtr = std::shared_ptr<const Envelope>;

// A write's place in the outbox stream of the node where it entered; unique in the cluster.
// Zero for a write that entered at its master.
struct WriteId {
  std::uint64_t stream = 0;
  std::uint64_t number = 0;

  auto operator<=>(const WriteId&) const = default;
};

// A write on its way to the master, or an entry of a log.
struct Message {
  EnvelopePtr envelope;
  std::string topic;  // For `enqueue`: the queue.
  std::string data;
  std::string dedupe;
  std::int32_t priority = 0;
  Seq seq = 0;  // 0 until the master has put it in order.
  std::int64_t time = 0;
  WriteId write_id;

  bool is_erasure() const { return envelope->op == Op::erase; }
  KeyView key() const;
  bool hidden() const;
  std::size_t bytes() const;  // Roughly the memory that it takes.
};
using MessagePtr = std::shared_ptr<const Message>;

// A burst comes with a message that its own are `like`. That has no topic or payload, and the `seq`
// and write id of the first, from which the others count on.
std::shared_ptr<Message> unpack(const Message& like, const Burst& burst, std::size_t index);
// Whether messages in this envelope may be passed on in bursts: each of the others is stored,
// timed, compared with its topic's value or matched with its dirty read.
bool may_burst(const Envelope& envelope);

// The payloads of the entries that follow one in its log, and differ from it only in those and in
// counting `seq` and write id on.
using Run = std::span<const std::string_view>;

// The stored form. Decoding throws binary::Malformed.
std::string encode_message(const Message& message);
Message decode_message(std::string_view bytes);

// The protocol's `mid`, or nothing outside dirty-read domains. Repeats under one `dedupe` share it.
std::string mid_of(const Message& message);

// A message as clients see it; `log` is empty for a dirty read. The caller adds `sub`.
Event to_event(const Message& message, std::string_view log);

// A hash that is the same in every build and on every machine.
std::uint64_t stable_hash(std::string_view text, std::uint64_t seed = 0);
// A number as a short name of digits and lower-case letters.
std::string short_name(std::uint64_t number);

}  // namespace blaster
