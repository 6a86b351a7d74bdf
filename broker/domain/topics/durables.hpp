#pragma once

#include <map>

#include "broker/domain/topics/stored_log.hpp"

namespace blaster {

// The positions that a domain keeps for durable subscriptions, and the log that they hold back.
//
// One that matches nothing for a while would hold the log for no reason, so it is moved past what
// does not concern it before it is allowed to stand in anyone's way.
class Durables {
 public:
  Durables(const DomainContext& context, StoredLog& stored_log);

  // Its position, if it exists. The selector replaces the one that it had.
  std::optional<Seq> resume(const std::string& user, const std::string& name, Selector selector);
  Fault create(const std::string& user, const std::string& name, Selector selector, Seq position);
  Fault acknowledge(const std::string& user, const std::string& name, Seq seq);
  void drop(const std::string& user, const std::string& name);
  void list(const Request& request, Reply& reply) const;

  // `full`, if a subscription that would get this message holds back all that it may.
  Fault admit(const Message& message, Seq head);
  // The last entry that may be trimmed.
  Seq trim_limit(Seq head);
  bool empty() const { return durables_.empty(); }

 private:
  using Name = std::pair<std::string, std::string>;  // Its own, then its user's.
  struct Durable {
    Selector selector;
    Seq acknowledged = 0;
    Seq passed = 0;            // Nothing between `acknowledged` and here matches.
    std::uint64_t offset = 0;  // No more than that of the first entry that it needs.
    bool waiting = false;      // That entry has been found: `offset` is exact.
  };

  void skip_unmatched(Durable& durable, Seq head);
  void save(const Name& name, const Durable& durable);
  std::string key(const Name& name) const;

  const DomainContext& context_;
  StoredLog& stored_log_;
  std::map<Name, Durable> durables_;
  std::uint64_t lowest_offset_ = 0;  // No more than any of theirs.
};

}  // namespace blaster
