#include "test/simulation/cluster/audit.hpp"

#include <algorithm>

#include "broker/link/frames.hpp"
#include "test/simulation/sim/stories.hpp"

namespace blaster::test {
namespace {

using Values = std::map<std::string, std::string>;

std::optional<Values> values_at(SimNode& node, const std::string& domain) {
  const auto reply = node.connect().call("get", field("domain", domain));
  if (!reply.messages || reply.stale) return std::nullopt;
  Values values;
  for (const auto& message : *reply.messages) values[message.topic] = message.data;
  return values;
}

bool is_message(const Event& event) { return event.kind == Event::Kind::message; }

}  // namespace

void Audit::check_domain(SimNode& master, const std::string& domain, bool lossy, bool rolled_back) {
  auto& truth = truths_[domain];
  truth.lossy = lossy;
  truth.rolled_back = rolled_back;
  auto& reader = master.connect();
  reader.subscribe(domain, "", R"("initial":false,"since":1000000000)");
  cluster_.run_for(500ms);
  truth.log = reader.events;
  reader.close();
  truth.values = values_at(master, domain).value_or(Values{{"the master", "is unavailable"}});
  check_writes(domain, truth);
  check_order("the log of " + domain, truth.log);
  count_overtaken(truth);
  check_caches(domain, truth);
}

void Audit::check_writes(const std::string& domain, const Truth& truth) {
  std::map<std::string, Seq> logged;
  for (const auto& event : truth.log) {
    if (!is_message(event) || !event.persistent) continue;
    if (!logged.emplace(event.data, event.seq).second)
      violations.push_back(event.data + " is logged twice");
  }
  for (auto& node : cluster_.nodes) {
    for (const auto& job : undelivered_at(node)) logged.emplace(job.data, 0);
  }
  for (const auto& [data, sent] : published_) {
    if (sent.domain != domain || !sent.persistent || !sent.reply || sent.commit_lost) continue;
    const auto found = logged.find(data);
    if (sent.reply->error) {
      if (found != logged.end() && found->second != 0)
        violations.push_back(data + " was refused, yet is logged");
    } else if (found == logged.end()) {
      if (is_excused(sent)) continue;
      violations.push_back(data + " was acknowledged and is lost");
    } else if (sent.reply->state == "committed" && sent.reply->seq != found->second) {
      violations.push_back(data + " was acknowledged as " +
                           std::to_string(sent.reply->seq.value_or(0)) + ", and is " +
                           std::to_string(found->second));
    }
  }
}

bool Audit::is_excused(const Published& missing) {
  if (missing.reply->state != "queued") return false;
  if (missing.outbox_lost) return true;
  if (missing.expires != missing.replaced) ++(missing.expires ? expired : replaced);
  return missing.expires || missing.replaced;
}

void Audit::count_overtaken(const Truth& truth) {
  std::map<std::uint64_t, std::uint64_t> highest;
  for (const auto& event : truth.log) {
    if (!is_message(event)) continue;
    const auto& sent = published_.at(event.data);
    if (sent.number < highest[sent.connection]) ++overtaken;
    highest[sent.connection] = std::max(highest[sent.connection], sent.number);
  }
}

void Audit::check_caches(const std::string& domain, const Truth& truth) {
  for (auto& node : cluster_.nodes) {
    if (values_at(node, domain) != truth.values) {
      violations.push_back(node.name + " does not have the master's values of " + domain);
    }
  }
}

// One connection's messages on one topic keep their order, and none comes twice. A memory-only
// message may, after a gap: its master forgot having had it.
void Audit::check_order(const std::string& where, const std::vector<Event>& events) {
  std::map<std::pair<std::uint64_t, std::string>, std::uint64_t> last;
  for (const auto& event : events) {
    if (event.kind == Event::Kind::gap) last.clear();
    if (!is_message(event) || event.initial) continue;
    const auto& sent = published_.at(event.data);
    if (!sent.persistent) continue;
    if (std::exchange(last[{sent.connection, event.topic}], sent.number) >= sent.number) {
      violations.push_back(event.data + " is repeated or out of order in " + where);
    }
  }
}

void Audit::check_subscriber(const Heard& heard) {
  const auto& truth = truths_.at(heard.domain);
  Seq last = 0;
  for (const auto& events : heard.connections) {
    check_order(heard.name, events);
    for (const auto& event : events) {
      if (truth.rolled_back && ends_history(event)) {
        last = 0;
      } else if (event.kind == Event::Kind::gap && !truth.lossy) {
        violations.push_back(heard.name + " got a gap");
      }
      if (event.error) violations.push_back(heard.name + " ended: " + event.error->message);
      if (!is_message(event) || event.initial || event.dirty) continue;
      if (std::exchange(last, event.seq) >= event.seq) {
        violations.push_back(heard.name + " got " + event.data + " out of the master's order");
      }
    }
  }
  check_nothing_skipped(heard, truth);
  check_last_values(heard, truth);
}

// The log is short enough to be held whole, so not even a gap excuses a persistent message.
void Audit::check_nothing_skipped(const Heard& heard, const Truth& truth) {
  Seq start = kNoPosition;
  std::string log;  // That of `start`.
  std::set<std::string> seen;
  for (const auto& events : heard.connections) {
    for (const auto& event : events) {
      if (truth.rolled_back && ends_history(event) && event.log == log) start = kNoPosition;
      if (event.kind == Event::Kind::progress) {
        // A new log's first position may come just ahead of the old one's gap.
        const bool replaced = std::exchange(log, event.log) != event.log && truth.rolled_back;
        start = replaced ? event.seq : std::min(start, event.seq);
      }
      if (is_message(event)) seen.insert(event.data);
    }
  }
  if (start == kNoPosition) return violations.push_back(heard.name + " was never given a position");
  for (const auto& event : truth.log) {
    const bool owed = is_message(event) && event.persistent && event.seq > start &&
                      (heard.topic.empty() || heard.topic == event.topic);
    if (!owed || published_.at(event.data).number <= heard.came_after) continue;
    if (!seen.contains(event.data)) violations.push_back(heard.name + " missed " + event.data);
  }
}

void Audit::check_last_values(const Heard& heard, const Truth& truth) {
  Values values;
  std::set<std::string> dirty;
  // A dirty read is corrected by the node that showed it, so not once that connection has ended.
  std::set<std::string> unknown;
  for (const auto& events : heard.connections) {
    unknown.merge(dirty);
    for (const auto& event : events) {
      if (event.kind == Event::Kind::gap && event.reset) values.clear();
      if (event.topic.empty()) continue;
      unknown.erase(event.topic);
      event.dirty ? void(dirty.insert(event.topic)) : void(dirty.erase(event.topic));
      values[event.topic] = event.data;
      if (event.kind == Event::Kind::erased || event.erased) values.erase(event.topic);
    }
  }
  auto expected = truth.values;
  const auto left_out = [&](const Values::value_type& value) {
    return unknown.contains(value.first) || (!heard.topic.empty() && heard.topic != value.first);
  };
  std::erase_if(expected, left_out);
  std::erase_if(values, left_out);
  if (values != expected)
    violations.push_back(heard.name + " does not end with the master's values");
}

}  // namespace blaster::test
