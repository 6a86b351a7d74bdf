#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "broker/log/block.hpp"
#include "broker/log/extras.hpp"
#include "client/wire/event.hpp"
#include "config/xml/xpath.hpp"

namespace blaster {

constexpr std::int32_t kDefaultPriority = 5;

// The op of what an outbox sends in place of a write that it has dropped. It only uses up the
// write's number, so that a copy that is still on its way takes no effect.
constexpr Op kWithdrawn = Op::cancel;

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

using TopicKeyPtr = std::shared_ptr<const TopicKey>;

// What all messages of a slice have in common. A publisher's slices share one immutable copy, so
// that links send it once and gateways encode it once.
struct Envelope {
  Op op{};  // publish, send or enqueue; in a log also erase, for a topic that has lost its value.
  std::string domain;
  std::uint32_t partition = 0;
  std::string sender;
  Names route;
  Names dirty_at;        // The nodes that have delivered it as a dirty read.
  bool has_mid = false;  // It is in a dirty-read domain.
  bool persistent = false;
  bool transient = false;  // `retain` was false.
  bool latest = false;     // While it waits in an outbox, a newer one on its topic may replace it.
  bool ephemeral = false;  // The value goes with its publisher's session.
  bool erases = false;     // Its topic is erased right behind it. Unlike `erase`, it can be queued.
  bool has_quota = false;  // Its sender has one; see Headroom.
  std::string to;          // For `send`: the user.
  std::optional<TopicOptions> options;
  // With `ephemeral`: the run of the node where it entered, and that run's number for the session.
  std::uint64_t incarnation = 0;
  std::uint64_t owner = 0;
  // That run's number for this very value, if it keeps a copy to put back. An erasure that a client
  // has asked for bears the `incarnation` and `serial` of the value that it took.
  std::uint64_t serial = 0;

  bool operator==(const Envelope&) const = default;
  // The other tags below 30 are those of a whole message in format 1; see stored_slice.cpp.
  static void fields(auto& self, auto&& visit) {
    visit(1, "op", self.op);
    visit(2, "domain", self.domain);
    visit(3, "partition", self.partition);
    visit(7, "sender", self.sender);
    visit(8, "route", self.route);
    visit(9, "dirtyAt", self.dirty_at);
    visit(10, "hasMid", self.has_mid);
    visit(11, "persistent", self.persistent);
    visit(12, "transient", self.transient);
    visit(14, "to", self.to);
    visit(17, "options", self.options);
    visit(31, "latest", self.latest);
    visit(32, "ephemeral", self.ephemeral);
    visit(30, "erases", self.erases);
    visit(40, "incarnation", self.incarnation);
    visit(41, "owner", self.owner);
    visit(42, "serial", self.serial);
    visit(50, "hasQuota", self.has_quota);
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

// A view of one message of a Slice: a write on its way to the master, or an entry of a log.
struct Message : Body {
  const EnvelopePtr& envelope;
  const TopicKeyPtr& inherited;  // The key that XPath sees, if it is not this message's own.
  Seq seq = 0;                   // 0 until the master has put it in order.
  std::int64_t time = 0;
  WriteId write_id;
  std::int64_t sent = 0;  // These two are as in Slice.
  std::int64_t waited_millis = 0;

  // When its `ttl` began, on the clock of `time`. With dirty reads that is the first node's.
  std::int64_t taken() const { return envelope->has_mid ? time : time - waited_millis; }
  bool is_erasure() const { return envelope->op == Op::erase; }
  [[gnu::always_inline]] Extras fields() const { return unpack_extras(extras); }

  KeyView key() const;
  bool hidden() const;
  TopicKey topic_key() const;
  bool has_key(const TopicKey& other) const;
};

// `too_large`, if the payload is. Escapes only make it longer, so most need not be decoded to pass.
Fault check_decoded_payload(const Body& message, const Limits& limits);
inline Fault check_payload(const Body& message, const Limits& limits) {
  if (message.payload.size() <= limits.message_bytes) return std::nullopt;
  return check_decoded_payload(message, limits);
}

// The protocol's `mid`, or nothing outside dirty-read domains. Repeats under one `dedupe` share it.
constexpr std::size_t kMaxMidBytes = 32;
char* put_mid(char* at, const Message& message);
std::string mid_of(const Message& message);

// The protocol's `replyTo` of a request, whose write id is its ticket. It takes kMaxMidBytes at
// most.
char* put_reply_to(char* at, const WriteId& ticket);
std::optional<WriteId> parse_reply_to(std::string_view text);

// A message as clients see it; `log` is empty for a dirty read. The caller adds `sub`.
Event to_event(const Message& message, std::string_view log);

// A hash that is the same in every build and on every machine.
std::uint64_t stable_hash(std::string_view text, std::uint64_t seed = 0);
// A number as a short name of digits and lower-case letters.
std::string short_name(std::uint64_t number);
char* put_short_name(char* at, std::uint64_t number);  // Returns where it ends.

}  // namespace blaster
