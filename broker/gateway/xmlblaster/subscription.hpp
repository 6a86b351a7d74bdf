#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "broker/gateway/xmlblaster/query.hpp"

namespace blaster::xmlblaster {

// How far a subscription has read one log.
struct ReadPosition {
  std::string domain;
  std::string log;
  Seq seq = 0;
  bool doubted = false;  // Its domain has had a gap since, so the log may be gone.

  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "log", self.log);
    visit(3, "seq", self.seq);
    visit(4, "doubted", self.doubted);
  }
};

// What a persistent subscription needs in order to go on after a restart.
struct SubscriptionRecord {
  std::string id;
  std::string key;
  std::string qos;
  std::int64_t created_millis = 0;  // Logs that `positions` does not name are read from here.
  std::vector<ReadPosition> positions;

  void advance(std::string_view domain, std::string_view log, Seq seq);
  void mark_gap(std::string_view domain);

  static void fields(auto& self, auto&& visit) {
    visit(1, "id", self.id);
    visit(2, "key", self.key);
    visit(3, "qos", self.qos);
    visit(4, "createdMillis", self.created_millis);
    visit(5, "places", self.positions);
  }
};

struct SocketSubscription {
  std::uint64_t number = 0;  // Its name at the core, and in the session's records.
  std::shared_ptr<const std::string> id;
  Query query;
  std::unique_ptr<SubscriptionRecord> record;  // Null unless it is persistent.
  // By log and topic: the newest message that it got as history, and so must not get again.
  std::map<std::pair<std::string, std::string>, Seq> history_end;
  bool after_gap = false;
};

}  // namespace blaster::xmlblaster
