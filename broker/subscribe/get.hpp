#pragma once

#include <deque>
#include <list>

#include "broker/log/value_scan.hpp"
#include "broker/routing/calls.hpp"
#include "broker/subscribe/interests.hpp"

namespace blaster {

// Where the `page` of a `get` starts; empty if it is not one.
std::optional<ValuePlace> place_of_token(const std::string& token);

// One `get` in progress. It asks every source for a page after the same place, and merges them as
// far as all of them reach. A source is a MasterDomains here, a cache that is current, or the next
// node; failing that, a cache that is not.
class Get {
 public:
  // `finished` is called from a timer, and destroys it.
  Get(SubscribeContext& node, std::string login, Responder respond, std::function<void()> finished)
      : node_{node},
        on_finished_{std::move(finished)},
        login_{std::move(login)},
        respond_{std::move(respond)} {}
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
  bool shows(const DomainScope& scope, const std::string& domain) const {
    return in_scope(scope, domain) && !readable(domain).none();
  }
  // By the rights of whoever handed it in here, and of the client behind that.
  NameFilter readable(const std::string& domain) const;

  auto caches_for(const Branch& branch) const {
    return node_.interests->covering(*branch.upstream, branch.scope, query_.selector);
  }
  void time_out();
  void run();
  Reply merge();
  void finish(Reply&& reply);

  SubscribeContext& node_;
  std::function<void()> on_finished_;
  std::string login_;
  Responder respond_;
  Call call_;
  ValueQuery query_;
  std::list<Scan> scans_;
  std::vector<const void*> group_domains_;  // Of groups, which can go while it reads them.
  std::vector<ValuePage> pages_;
  std::size_t awaited_ = 1;  // Answers and barriers, and start() itself.
  std::size_t asked_ = 0;    // The answers among them.
  bool stale_ = false;
  bool finished_ = false;
  Timer run_timer_{node_.loop, [this] { run(); }};
  Timer deadline_timer_{node_.loop, [this] { time_out(); }};
  Lifetime lifetime_;
};

// All of a node's reads that are under way.
class Reads final : public ReadService {
 public:
  explicit Reads(SubscribeContext& node) : node_{node} {}
  void serve(Call&& call, const std::string& login, Responder respond) override;
  void carrier_lost(const void* carrier, const std::string& cause) override {
    for (auto& [id, get] : gets_) get.carrier_lost(carrier, cause);
  }
  bool idle() const override { return gets_.empty() && fetches_.empty(); }

 private:
  void serve_fetches();

  SubscribeContext& node_;
  std::map<std::uint64_t, Get> gets_;
  std::uint64_t last_id_ = 0;
  std::deque<std::pair<Call, Responder>> fetches_;  // Of pages, for the nodes below.
  Timer fetch_timer_{node_.loop, [this] { serve_fetches(); }};
};

}  // namespace blaster
