#pragma once

#include "client/wire/op.hpp"
#include "client/wire/types.hpp"
#include "client/wire/work.hpp"

namespace blaster {

// Any request. The codecs check that a client sets only its op's fields, with the right types;
// the node checks their values.
struct Request : WorkFields {
  Op op{};
  std::string id;  // As JSON text: `7` or `"a"`. Empty when the client wants no `ok`.
  std::optional<std::string> domain;
  std::string topic;
  std::optional<std::string> data;
  std::string content_type;
  Headers headers;
  std::string meta;
  std::optional<bool> persistent;
  std::optional<bool> retain;
  std::optional<std::int64_t> ttl;
  std::optional<std::int64_t> priority;
  std::string dedupe;
  std::string to;

  std::string sub;
  std::string xpath;
  std::optional<bool> initial;
  std::vector<Position> after;
  std::optional<std::int64_t> since;  // Logs that `after` does not name start this long ago.
  std::string durable;
  bool latest = false;
  bool progress = false;  // Asks for `progress` events.
  bool drop = false;
  std::string log;
  Seq seq = 0;
  std::string group;
  bool ordered = false;

  std::optional<std::int64_t> history;
  std::optional<std::int64_t> limit;
  std::string page;
  std::string kind;

  std::string user;
  std::string password;
  std::string token;
  bool batch = false;
  bool binary = false;
  bool pieces = false;
  std::string session;  // Between nodes: that of the connection that takes or extends a lease.
  std::optional<std::int64_t> linger;
  std::string connection;

  std::optional<TopicOptions> options;  // Set only by gateways.

  static void fields(auto& self, auto&& visit) {
    visit(1, "op", self.op);
    visit(2, "id", self.id);
    visit(3, "domain", self.domain);
    visit(4, "topic", self.topic);
    visit(5, "data", self.data);
    visit(6, "contentType", self.content_type);
    visit(7, "headers", self.headers);
    visit(8, "meta", self.meta);
    visit(9, "persistent", self.persistent);
    visit(10, "retain", self.retain);
    visit(11, "ttl", self.ttl);
    visit(12, "priority", self.priority);
    visit(13, "dedupe", self.dedupe);
    visit(14, "to", self.to);
    visit(15, "sub", self.sub);
    visit(16, "xpath", self.xpath);
    visit(17, "initial", self.initial);
    visit(18, "after", self.after);
    visit(19, "since", self.since);
    visit(20, "durable", self.durable);
    visit(21, "latest", self.latest);
    visit(22, "progress", self.progress);
    visit(23, "drop", self.drop);
    visit(24, "log", self.log);
    visit(25, "seq", self.seq);
    visit(26, "history", self.history);
    visit(27, "limit", self.limit);
    visit(28, "page", self.page);
    visit(29, "kind", self.kind);
    visit(30, "user", self.user);
    visit(31, "password", self.password);
    visit(32, "batch", self.batch);
    visit(33, "options", self.options);
    visit(34, "session", self.session);
    visit(35, "linger", self.linger);
    visit(36, "token", self.token);
    visit(37, "group", self.group);
    visit(38, "ordered", self.ordered);
    visit(39, "connection", self.connection);
    visit(46, "binary", self.binary);
    visit(47, "pieces", self.pieces);
    WorkFields::fields(self, visit);
  }
};

}  // namespace blaster
