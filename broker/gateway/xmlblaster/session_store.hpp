#pragma once

// What persistent sessions keep across restarts. Each record is a topic in a domain of this node
// that no user can reach, so it is stored, checked and backed up like any other.

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "broker/gateway/xmlblaster/core_client.hpp"

namespace blaster::xmlblaster {

struct RecordName {
  // In the order in which they are revived: a subscription brings newer updates as soon as it is
  // back. The numbers are stored: append only.
  enum class Kind : std::uint8_t { session, update, subscription };

  std::uint64_t session = 0;
  Kind kind{};
  std::uint64_t number = 0;

  auto operator<=>(const RecordName&) const = default;
  static void fields(auto& self, auto&& visit) {
    visit(1, "session", self.session);
    visit(2, "kind", self.kind);
    visit(3, "number", self.number);
  }
};

struct StoredRecord {
  RecordName name;
  std::string head;
  std::string payload;  // Apart from the head, as it may be as large as a message can be.

  static void fields(auto& self, auto&& visit) {
    visit(1, "name", self.name);
    visit(2, "head", self.head);
  }
};

// Changes reach the disk in the order made; one that the disk refuses is tried again until it is
// replaced. They may be made from inside the core's work.
class SessionStore {
 public:
  using Done = std::function<void(const Fault&)>;

  SessionStore(Loop& loop, Broker& broker);

  // Hands over every record, sorted by name.
  void load(std::function<void(std::vector<StoredRecord>)> done);

  void report_damage(std::string_view what, const binary::Malformed& damage);

  void put(StoredRecord record) {
    start(std::make_shared<const Change>(Change{std::move(record), false}));
  }
  void remove(const RecordName& name) {
    start(std::make_shared<const Change>(Change{StoredRecord{name}, true}));
  }
  // Says on a later turn whether the changes that are on their way have reached the disk.
  void sync(Done done);

 private:
  struct Change {
    StoredRecord record;
    bool removal = false;
  };
  using ChangePtr = std::shared_ptr<const Change>;
  struct Waiter {
    std::uint64_t through = 0;
    Done done;
    Fault fault;
  };

  void load_page(const std::string& page);
  void take_page(Reply& reply);
  void start(const ChangePtr& change);
  Request request_for(const Change& change) const;
  void settle(std::uint64_t number, const ChangePtr& change, const Fault& fault);
  void release_waiters();
  void retry();

  Loop& loop_;
  std::string domain_;
  std::vector<StoredRecord> loaded_;
  std::function<void(std::vector<StoredRecord>)> on_loaded_;

  std::map<RecordName, ChangePtr> unsaved_;  // The newest change of each, until it is on disk.
  std::set<RecordName> failed_;
  std::uint64_t started_ = 0;
  std::set<std::uint64_t> unanswered_;
  std::deque<Waiter> waiters_;
  Timer retry_timer_{loop_, [this] { retry(); }};
  CoreClient core_;
};

}  // namespace blaster::xmlblaster
