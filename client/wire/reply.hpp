#pragma once

#include "client/wire/error.hpp"
#include "client/wire/event.hpp"
#include "client/wire/status.hpp"
#include "client/wire/work.hpp"

namespace blaster {

// The limits that `hello` reports.
struct ClientLimits {
  std::int64_t message_bytes = 0;
  std::int64_t name_bytes = 0;
  std::int64_t meta_bytes = 0;
  std::int64_t header_bytes = 0;
  std::int64_t subscriptions = 0;

  static void fields(auto& self, auto&& visit) {
    visit(1, "messageBytes", self.message_bytes);
    visit(2, "nameBytes", self.name_bytes);
    visit(3, "metaBytes", self.meta_bytes);
    visit(4, "headerBytes", self.header_bytes);
    visit(5, "subscriptions", self.subscriptions);
  }
};

// Any reply: `error` if that is set, else `ok` with the members that are set.
struct Reply : WorkResults {
  std::string id;  // The request's.
  Fault error;
  std::optional<std::string> state;  // "committed" or "queued".
  std::optional<Names> route;
  std::optional<std::string> log;
  std::optional<Seq> seq;
  std::optional<std::int64_t> time;  // Of a message with `rising_time`.
  std::optional<std::vector<Event>> messages;
  std::optional<std::string> next;
  std::optional<bool> stale;
  std::optional<std::int64_t> erased;
  std::optional<std::string> node;
  std::optional<std::string> version;
  std::optional<ClientLimits> limits;
  std::optional<std::int64_t> grace;
  std::optional<std::string> user;  // With the next: for a login with a token.
  std::optional<std::int64_t> expires_in;
  std::optional<std::vector<LinkStatus>> links;
  std::optional<std::vector<RouteStatus>> routes;
  std::optional<std::vector<OutboxStatus>> outboxes;
  std::optional<std::vector<GroupStatus>> groups;
  std::optional<std::vector<DomainStatus>> domains;
  std::optional<Counters> counters;
  std::optional<std::string> data;  // With the next two: an answer's payload, or a job's result.
  std::optional<std::string> content_type;
  std::optional<Headers> headers;
  std::optional<Scalar> progress;
  std::optional<std::string> body;  // Between nodes only: the encoded result of an internal op.

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "error", self.error);
    visit(3, "state", self.state);
    visit(4, "route", self.route);
    visit(5, "log", self.log);
    visit(6, "seq", self.seq);
    visit(7, "messages", self.messages);
    visit(8, "next", self.next);
    visit(9, "stale", self.stale);
    visit(10, "erased", self.erased);
    visit(11, "node", self.node);
    visit(12, "version", self.version);
    visit(13, "limits", self.limits);
    visit(14, "links", self.links);
    visit(15, "routes", self.routes);
    visit(16, "groups", self.groups);
    visit(17, "domains", self.domains);
    visit(18, "counters", self.counters);
    visit(19, "body", self.body);
    visit(20, "time", self.time);
    visit(21, "grace", self.grace);
    visit(22, "data", self.data);
    visit(23, "contentType", self.content_type);
    visit(24, "headers", self.headers);
    visit(25, "progress", self.progress);
    visit(28, "outboxes", self.outboxes);
    visit(30, "user", self.user);
    visit(31, "expiresIn", self.expires_in);
    WorkResults::fields(self, visit);
  }
};

inline Reply refusal(Error error) {
  Reply reply;
  reply.error = std::move(error);
  return reply;
}

}  // namespace blaster
