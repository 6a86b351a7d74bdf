#pragma once

#include "broker/base/journal.hpp"
#include "broker/link/frames.hpp"

namespace blaster {

// What waits in a node's outboxes for one peer. It is the body of a `backlog` frame.
struct Backlog {
  std::int64_t queued = 0;
  std::int64_t bytes = 0;
  std::int64_t oldest = 0;  // An age, in milliseconds.
  std::int64_t rate = 0;    // At which the line to that peer takes it; 0 if unknown.

  static void fields(auto& self, auto&& visit) {
    visit(1, "queued", self.queued);
    visit(2, "bytes", self.bytes);
    visit(3, "oldest", self.oldest);
    visit(4, "rate", self.rate);
  }
};

// What a node remembers of a peer across restarts. This is the store's format.
struct SiteRecord {
  std::int64_t since = 0;  // When its link went down, on the wall clock; 0 if it was up.
  std::int64_t rate = 0;
  std::optional<Backlog> backlog;
  std::vector<Advert> adverts;  // They say whose link it is.

  static void fields(auto& self, auto&& visit) {
    visit(1, "since", self.since);
    visit(2, "rate", self.rate);
    visit(3, "backlog", self.backlog);
    visit(4, "adverts", self.adverts);
  }
};

// Those records. They only inform, so one that is damaged or finds no space is done without.
class SiteBook {
 public:
  explicit SiteBook(Journal& journal) : journal_{journal} {}

  std::map<std::string, SiteRecord> load();
  void store(std::string_view name, const SiteRecord& record);
  void erase(std::string_view name);

 private:
  Journal& journal_;
};

}  // namespace blaster
