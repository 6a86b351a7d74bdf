#pragma once

// What nodes say to each other. A link is a stream of frames: a varint length, a kind, a body.
// Either end may ask the other, whichever dialled; the one that asks is "below".
//
// Bodies are the structs here, but for the kinds that carry messages or settle them in bulk: see
// message_codec.hpp and ack_range.hpp.

#include "broker/base/command.hpp"
#include "broker/log/selector.hpp"

namespace blaster {

constexpr std::uint64_t kLinkVersion = 2;

// The version is not meant to change again. A node passes over frames and fields that it does not
// know, and is sent a new form of something only if its first heartbeat has named the feature.
constexpr std::string_view kEscapedPayloads = "escaped-payloads";

enum class FrameKind : std::uint8_t {
  // Either way.
  heartbeat,
  adverts,
  group,
  refused,  // The last frame; its text says why.
  piece_start,
  piece,
  piece_skip,
  piece_stop,
  // From below.
  open_circuit = 8,
  write,
  forget,
  close_circuit,
  call,
  cancel,
  interest,
  drop_interest,
  stamp,
  // From above.
  acks = 24,
  result,
  broken,
  answer,
  open_channel,
  entry,
  initial,
  mark,
  gap,
  close_log,
  interest_state,
  dirty,
  dirty_decided,  // For these three, see DirtyView::Sink.
  dirty_given_up,
  dirty_waived,
  // Consumer groups and requests, whose bodies are declared in broker/session.
  join = 64,
  flow,
  membership,
  share,
  request,
  response,
  // Either way, and the link's own. See pieces.hpp, pulse.hpp, line_meter.hpp and site_book.hpp.
  joined = 96,
  beat,
  rest,
  probe,
  receipt,
  backlog,
  // Either way; see routing/call_sender.hpp.
  working,
  poll_again,
};

// The first frame too.
struct Heartbeat {
  std::int64_t clock = 0;  // The sender's monotonic time, in microseconds.
  std::uint64_t version = 0;
  std::uint64_t incarnation = 0;
  std::int64_t timeout = 0;  // The silence, in milliseconds, that the sender takes for death.
  Names features;
  std::int64_t wall_millis = 0;  // The sender's wall time. Only the first has it.

  static void fields(auto& self, auto&& visit) {
    visit(1, "clock", self.clock);
    visit(2, "version", self.version);
    visit(3, "incarnation", self.incarnation);
    visit(4, "timeout", self.timeout);
    visit(5, "features", self.features);
    visit(20, "wallMillis", self.wall_millis);
  }
};

// How a node reaches one domain's master. It informs the choice among equal paths, dirty reads and
// `status`; it never makes a route.
struct Advert {
  std::string domain;  // `*` for those that have no advert of their own.
  std::uint32_t partition = 0;
  Names path;  // From the sender towards the master, as far as is known. Empty: withdrawn.
  bool complete = false;  // The path ends at the master.
  bool reachable = false;
  bool dirty_read = false;  // Every node on the path declares it.
  bool loops = false;

  bool operator==(const Advert&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "partition", self.partition);
    visit(3, "path", self.path);
    visit(4, "complete", self.complete);
    visit(5, "reachable", self.reachable);
    visit(6, "dirtyRead", self.dirty_read);
    visit(7, "loops", self.loops);
  }
};
using Adverts = std::map<DomainId, Advert>;

struct AdvertsFrame {
  bool whole = false;  // Else these are changes.
  std::vector<Advert> adverts;

  static void fields(auto& self, auto&& visit) {
    visit(1, "whole", self.whole);
    visit(2, "adverts", self.adverts);
  }
};

// The body of the small frames. `id` is a circuit, call, interest or channel, by the kind.
struct ControlFrame {
  std::uint64_t id = 0;
  std::uint64_t number = 0;  // A write's number, a `seq`, or for open_channel the channel.
  std::uint64_t stream = 0;
  std::string text;  // A reason or a log.
  std::string domain;
  bool flag = false;

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "number", self.number);
    visit(3, "stream", self.stream);
    visit(4, "text", self.text);
    visit(5, "domain", self.domain);
    visit(6, "flag", self.flag);
  }
};

// A command on its way, with what the nodes in between need.
struct Call : Command {
  std::uint64_t id = 0;
  Names route;            // The nodes that it has passed.
  Names except;           // For a `get` of all domains.
  bool optional = false;  // It follows a rule that may not apply, so a loop is no error.
  Names only;             // With `except`; see DomainScope.

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "request", self.request);
    visit(3, "caller", self.caller);
    visit(4, "partition", self.partition);
    visit(5, "route", self.route);
    visit(6, "except", self.except);
    visit(7, "optional", self.optional);
    visit(20, "only", self.only);
    visit(12, "within", self.within);
  }
};

// In InterestFrame::after: a log that the interest has heard of but has no place in yet.
constexpr Seq kNoPosition = ~Seq{0};

struct InterestFrame {
  std::uint64_t id = 0;
  std::optional<std::string> domain;
  Names except;
  SelectorText selector;
  bool values = false;  // Logs start with their current values, and again after a reset.
  std::vector<Position> after;
  std::int64_t since = 0;  // Where other logs start, on the receiver's clock.
  bool fresh = false;      // Made just now: unless it was long on its way, they start at the head.
  Names route;
  Names only;           // With `except`; see DomainScope.
  bool latest = false;  // While it is behind, it is sent only each topic's last entry.
  bool stored = false;  // For `cluster/mirror`: it wants no dirty reads, and answers no requests.

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "domain", self.domain);
    visit(3, "except", self.except);
    visit(4, "selector", self.selector);
    visit(5, "values", self.values);
    visit(6, "after", self.after);
    visit(7, "since", self.since);
    visit(8, "fresh", self.fresh);
    visit(9, "route", self.route);
    visit(20, "only", self.only);
    visit(21, "latest", self.latest);
    visit(22, "stored", self.stored);
  }
};

struct InterestState {
  std::uint64_t id = 0;
  bool reachable = false;  // It is in place at every master.
  bool current = false;    // All that they have committed has been sent before this frame.
  Fault error;             // It has ended.

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "reachable", self.reachable);
    visit(3, "current", self.current);
    visit(4, "error", self.error);
  }
};

// Where writes were committed.
struct CommitInfo {
  std::string log;
  Names route;

  bool operator==(const CommitInfo&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "log", self.log);
    visit(2, "route", self.route);
  }
};
using CommitInfoPtr = std::shared_ptr<const CommitInfo>;

// Settles one write whose result is more than a `seq`.
struct ResultFrame {
  std::uint64_t circuit = 0;
  std::uint64_t number = 0;
  WriteResult result;
  CommitInfo commit_info;

  static void fields(auto& self, auto&& visit) {
    visit(1, "circuit", self.circuit);
    visit(2, "number", self.number);
    visit(3, "result", self.result);
    visit(4, "commitInfo", self.commit_info);
  }
};

}  // namespace blaster
