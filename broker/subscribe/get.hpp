#pragma once

#include <list>

#include "broker/log/value_scan.hpp"
#include "broker/subscribe/interests.hpp"

namespace blaster {

// One `get` in progress. It asks every source for a page after the same place, and merges them as
// far as all of them reach. A source is a MasterDomains here, a cache that is current, or the next
// node; failing that, a cache that is not.
class Get {
 public:
  Get(NodeContext& node, std::uint64_t id, std::string login, Responder respond);
  void start(Call&& call);
  void carrier_lost(const void* carrier, const std::string& cause);

 private:
  struct Scan {
    ValueScan scan;
    ValueScan::TopicLogs topic_logs;
  };

  Fault prepare();
  void read_master_domains(const Branch& branch);
  void read_elsewhere(const Branch& branch);
  void read_cache(const Branch& branch, const std::shared_ptr<Interest>& interest);
  void read_dirty(const Branch& branch, const DirtyLog& dirty);
  void ask(const Branch& branch, const ValuePlace& after);
  void take(const Branch& branch, Reply&& reply);
  void fall_back(const Branch& branch, const Error& error);
  bool shows(const DomainScope& scope, const std::string& domain) const;

  void run();
  Reply merge();
  void finish(Reply&& reply);

  NodeContext& node_;
  std::uint64_t id_;
  std::string login_;
  Responder respond_;
  Call call_;
  ValueQuery query_;
  std::list<Scan> scans_;
  std::vector<const void*> group_domains_;  // Of groups, which can go while it reads them.
  std::vector<ValuePage> pages_;
  std::size_t awaited_ = 1;  // Answers and barriers, and start() itself.
  bool stale_ = false;
  bool finished_ = false;
  Timer run_timer_;
  Timer deadline_timer_;
  Lifetime lifetime_;
};

}  // namespace blaster
