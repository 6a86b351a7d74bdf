#pragma once

// What members say to each other. A frame is a kind, a sized head and, for an AppendRequest,
// perhaps an entry.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "broker/replica/entry.hpp"
#include "client/wire/binary.hpp"

namespace blaster::replica {

enum class GroupFrameKind : std::uint8_t { status, append, reply };

// A frame that says only that its sender lives. Its byte is no GroupFrameKind.
constexpr std::string_view kKeepAlive{"\3"};

// A member's domains where they differ from the group's, by prefix.
struct DomainDiff {
  Names offered;   // It has records of its own, and its settings put them in the group.
  Names kept;      // It has records of its own, and its settings do not.
  Names disowned;  // The group claims them, and its settings do not.

  static void fields(auto& self, auto&& visit) {
    visit(1, "offered", self.offered);
    visit(2, "kept", self.kept);
    visit(3, "disowned", self.disowned);
  }
};

// From every member to every other, whenever it changes. It spreads the record, so that members
// need the coordinator only to change it.
struct MemberStatus {
  static constexpr auto kKind = GroupFrameKind::status;

  GroupRecord record;
  std::uint64_t store = 0;
  std::uint64_t token = 0;
  bool whole = false;       // Neither damaged nor installing a snapshot.
  bool willing = false;     // It would stand for leader.
  bool leading = false;     // In the record's term, or about to.
  bool leaderless = false;  // It hears no leader.
  bool leaving = false;
  std::string successor;  // To whom it has passed the lead.
  std::string objection;  // Why it takes no entries.
  // While it stands still for an operator's order: that order's revision.
  std::int64_t order = 0;
  EntryId last;          // The end of its log, while it is leaderless or stands still.
  bool checked = false;  // See Member::checked.
  DomainDiff domain_diff;
  bool ask = false;  // Wants a status in return.

  static void fields(auto& self, auto&& visit) {
    visit(1, "record", self.record);
    visit(2, "store", self.store);
    visit(3, "token", self.token);
    visit(4, "whole", self.whole);
    visit(5, "willing", self.willing);
    visit(6, "leading", self.leading);
    visit(7, "leaderless", self.leaderless);
    visit(8, "leaving", self.leaving);
    visit(9, "successor", self.successor);
    visit(10, "objection", self.objection);
    visit(11, "order", self.order);
    visit(12, "last", self.last);
    visit(13, "domainDiff", self.domain_diff);
    visit(14, "ask", self.ask);
    visit(15, "checked", self.checked);
  }
};

// How the leader is doing.
struct LeaderStatus {
  std::uint64_t serving_id = 0;   // New each time that it begins to serve; 0 while it does not.
  std::int64_t grace_millis = 0;  // It is about to recover its domains, and may fall silent.
  std::string problem;

  static void fields(auto& self, auto&& visit) {
    visit(1, "servingId", self.serving_id);
    visit(2, "graceMillis", self.grace_millis);
    visit(3, "problem", self.problem);
  }
};

enum class AppendKind : std::uint8_t {
  none,       // A heartbeat, which alone has no payload.
  entry,      // The entry after `previous`.
  install,    // A snapshot begins at `previous`; the head has the group's claims.
  piece,      // Some of its records, as they were when `committed` had been applied.
  last_piece  // The member is whole once it has applied `committed`.
};

// From the leader to a follower.
struct AppendRequest {
  static constexpr auto kKind = GroupFrameKind::append;

  std::uint64_t group = 0;  // GroupRecord::id.
  Term term = 0;
  std::uint64_t session = 0;  // From the follower's Join; 0 asks for one.
  std::uint64_t number = 0;   // How many frames of the session had a payload before this one.
  EntryId previous;           // The last entry sent.
  Index committed = 0;
  Index floor = 0;  // Every member has synced this far.
  std::uint64_t round = 0;
  AppendKind kind = AppendKind::none;
  LeaderStatus leader_status;

  static void fields(auto& self, auto&& visit) {
    visit(1, "group", self.group);
    visit(2, "term", self.term);
    visit(3, "session", self.session);
    visit(4, "number", self.number);
    visit(5, "previous", self.previous);
    visit(6, "committed", self.committed);
    visit(7, "floor", self.floor);
    visit(8, "round", self.round);
    visit(9, "kind", self.kind);
    visit(10, "leaderStatus", self.leader_status);
  }
};

// Opens a session by describing the follower's log.
struct Join {
  EntryId committed;
  std::vector<Term> tail;  // The terms of the entries after that.

  static void fields(auto& self, auto&& visit) {
    visit(1, "committed", self.committed);
    visit(2, "tail", self.tail);
  }
};

// What a follower has on its disk.
struct Progress {
  std::uint64_t frames = 0;  // Of the session's frames with a payload.
  Index synced = 0;          // Checked against the leader's log.
  bool whole = false;

  static void fields(auto& self, auto&& visit) {
    visit(1, "frames", self.frames);
    visit(2, "synced", self.synced);
    visit(3, "whole", self.whole);
  }
};

// From a follower to the leader.
struct AppendReply {
  static constexpr auto kKind = GroupFrameKind::reply;

  Term term = 0;
  std::uint64_t session = 0;
  std::uint64_t token = 0;
  std::uint64_t round = 0;
  Progress progress;
  bool full = false;
  std::optional<Join> join;

  static void fields(auto& self, auto&& visit) {
    visit(1, "term", self.term);
    visit(2, "session", self.session);
    visit(3, "token", self.token);
    visit(4, "round", self.round);
    visit(5, "progress", self.progress);
    visit(6, "full", self.full);
    visit(7, "join", self.join);
  }
};

std::string encode_frame(const auto& head, std::string_view entry = {}) {
  std::string frame;
  binary::put_varint(frame, static_cast<std::uint8_t>(head.kKind));
  binary::put_bytes(frame, binary::encode(head));
  return frame.append(entry);
}

}  // namespace blaster::replica
