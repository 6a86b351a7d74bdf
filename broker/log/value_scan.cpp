#include "broker/log/value_scan.hpp"

namespace blaster {

bool ValuePage::add(Event value, std::size_t limit) {
  more = more || values.size() >= limit || bytes >= kPageBytes;
  if (more) return false;
  bytes += value.data.size() + value.meta.size() + value.topic.size();
  for (const auto& header : value.headers) bytes += header.name.size() + header.value.size();
  values.push_back(std::move(value));
  return true;
}

bool ValueScan::step(const TopicLogs& topic_logs, Loop& loop) {
  for (const auto until = loop.spent() + kPageSteps; loop.spent() < until; loop.spend(1)) {
    const auto* topic_log = topic_logs(domain_);
    if (topic_log == nullptr) return true;
    if (topic_log->loading()) return false;
    if (topic_log->domain() != domain_) topic_.clear();
    domain_ = topic_log->domain();
    const bool finished = scan(*topic_log, loop, until);
    if (page_.more || !finished) return page_.more;
    domain_ = ValuePlace::after_domain(domain_).domain;
  }
  return false;
}

// Returns whether it got to the log's end.
bool ValueScan::scan(const TopicLog& topic_log, Loop& loop, std::size_t until) {
  const auto selector = query_.selector.within(query_.readable(topic_log.domain()));
  for (const auto prefix : selector.prefixes()) {
    if (!scan(topic_log, selector, prefix, loop, until)) return false;
    if (page_.more) break;
  }
  return true;
}

bool ValueScan::scan(const TopicLog& topic_log, const Selector& selector, std::string_view prefix,
                     Loop& loop, std::size_t until) {
  bool finished = true;
  topic_log.topics().walk_by_name(
      std::max<std::string_view>(topic_, prefix), [&](const Topic& topic) {
        const auto& name = topic.name();
        if (!name.starts_with(prefix) || (selector.exact() && name != prefix)) return false;
        if (loop.spent() >= until) {
          topic_ = name;
          return finished = false;
        }
        const auto last = topic.last().message();
        loop.spend(selector.cost(last));
        const bool gone = topic.erased() || topic.lapsed(loop.now());
        if (!gone && selector.matches(last) && !(hidden_ && hidden_(last))) {
          add_values(topic_log, topic, loop.wall_millis());
        }
        return !page_.more;
      });
  return finished;
}

void ValueScan::add_values(const TopicLog& topic_log, const Topic& topic,
                           std::int64_t wall_millis) {
  for (std::size_t age = 0, left = query_.history; age < topic.size() && left > 0; ++age) {
    const auto value = topic.at(age).message();
    if (topic_log.consumed(topic, value.seq)) continue;
    --left;
    // The current value has a timer; the earlier ones are simply passed over.
    const auto ttl = value.fields().ttl;
    if (age > 0 && ttl && value.taken() + *ttl <= wall_millis) continue;
    if (!comes_before(query_.after,
                      ValuePlace{topic_log.domain(), topic.name(), topic_log.log(), value.seq})) {
      continue;
    }
    if (!page_.add(to_event(value, topic_log.log()), query_.limit)) return;
  }
}

}  // namespace blaster
