#pragma once

#include <functional>
#include <tuple>

#include "broker/log/topic_log.hpp"

namespace blaster {

// A value's place in the order that `get` pages by: domain, topic, log, then newest first. It means
// the same at every node, so one page can come from a cache and the next from the master.
struct ValuePlace {
  std::string domain;
  std::string topic;
  std::string log;
  Seq seq = 0;

  static ValuePlace of(const Event& value) {
    return {value.domain, value.topic, value.log, value.seq};
  }
  // Before all values of the domains that follow this one.
  static ValuePlace after_domain(const std::string& domain) { return {domain + '\0'}; }

  static void fields(auto& self, auto&& visit) {
    visit(1, "domain", self.domain);
    visit(2, "topic", self.topic);
    visit(3, "log", self.log);
    visit(4, "seq", self.seq);
  }
};

// For two Events, two ValuePlaces, or one of each.
bool comes_before(const auto& a, const auto& b) {
  return std::tie(a.domain, a.topic, a.log, b.seq) < std::tie(b.domain, b.topic, b.log, a.seq);
}

struct ValueQuery {
  Selector selector;
  std::size_t history = 1;
  std::size_t limit = 0;
  ValuePlace after;  // The default is before all values.
  std::function<NameFilter(const std::string& domain)> readable;
};

// Values from one source, in order.
struct ValuePage {
  std::vector<Event> values;
  std::size_t bytes = 0;
  bool more = false;

  // Returns false, and notes that there is more, once the page is full.
  bool add(Event value, std::size_t limit);
};

// Fills a page from logs, a slice at a time. It holds no log between slices.
class ValueScan {
 public:
  // The log of the first domain with this name or a later one; null if there is none.
  using TopicLogs = std::function<const TopicLog*(const std::string& domain)>;
  using Hidden = std::function<bool(const Message&)>;

  explicit ValueScan(const ValueQuery& query, Hidden hidden = {})
      : query_{query},
        hidden_{std::move(hidden)},
        domain_{query.after.domain},
        topic_{query.after.topic} {}

  // Returns whether the page is finished.
  bool step(const TopicLogs& topic_logs, Loop& loop);
  ValuePage& page() { return page_; }

 private:
  bool scan(const TopicLog& topic_log, Loop& loop, std::size_t until);
  bool scan(const TopicLog& topic_log, const Selector& selector, std::string_view prefix,
            Loop& loop, std::size_t until);
  void add_values(const TopicLog& topic_log, const Topic& topic, std::int64_t wall_millis);

  const ValueQuery& query_;
  Hidden hidden_;
  std::string domain_;  // Where the next slice starts.
  std::string topic_;
  ValuePage page_;
};

}  // namespace blaster
