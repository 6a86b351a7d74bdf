#include "broker/gateway/http/metrics.hpp"

#include <fmt/format.h>

#include "broker/net/network.hpp"

namespace blaster {
namespace {

constexpr double kPerMilli = 1e-3;
constexpr double kPerMicro = 1e-6;

std::string label(std::string_view name, std::string_view value) {
  auto out = fmt::format("{}=\"", name);
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') out.push_back('\\');
    out.push_back(c == '\n' ? 'n' : c);
  }
  return out + '"';
}

// A family's type follows from its name, as Prometheus' conventions have it.
class Exposition {
 public:
  void single(std::string_view name, std::string_view help, auto value) {
    describe(name, help, name.ends_with("_total") ? "counter" : "gauge");
    sample(name, value);
  }

  void each(std::string_view name, std::string_view help, const auto& rows, auto labels,
            auto value) {
    if (rows.empty()) return;
    describe(name, help, name.ends_with("_total") ? "counter" : "gauge");
    for (const auto& row : rows) {
      sample(fmt::format("{}{{{}}}", name, labels(row)), std::invoke(value, row));
    }
  }

  void describe(std::string_view name, std::string_view help, std::string_view type) {
    text += fmt::format("# HELP blaster_{0} {1}\n# TYPE blaster_{0} {2}\n", name, help, type);
  }
  // The plus makes a number of a bool.
  void sample(std::string_view series, auto value) {
    text += fmt::format("blaster_{} {}\n", series, +value);
  }

  std::string text;
};

void expose(Exposition& out, const Counters& node) {
  out.single("uptime_seconds", "Time since the node started.", node.uptime * kPerMilli);
  out.single("connections", "Clients that are connected.", node.connections);
  out.single("subscriptions", "Subscriptions of this node's clients.", node.subscriptions);
  out.single("requests_total", "Requests from clients.", node.requests);
  out.single("errors_total", "Requests that were refused or failed.", node.errors);
  out.single("published_total", "Messages published.", node.published);
  out.single("delivered_total", "Messages delivered to subscribers.", node.delivered);
  out.single("enqueued_total", "Jobs enqueued.", node.enqueued);
  out.single("gaps_total", "Gaps announced to subscribers.", node.gaps);
  out.describe("commit_seconds", "Time taken by commits to the store.", "summary");
  out.sample("commit_seconds_sum", node.commit_micros * kPerMicro);
  out.sample("commit_seconds_count", node.commits);
  out.single("store_bytes", "Size of the store.", node.store_bytes);
  out.single("store_full", "1 while the store refuses new data.", node.store_full);
  out.single("undelivered_writes", "Queued writes that their master refused.", node.undelivered);
}

void expose(Exposition& out, const std::vector<LinkStatus>& links) {
  const auto node = [](const LinkStatus& link) { return label("node", link.node); };
  out.each("link_up", "1 while the link to a node is up.", links, node,
           [](const LinkStatus& link) { return link.state == "up"; });
  out.each("link_queued", "Writes that wait to be confirmed over a link.", links, node,
           &LinkStatus::queued);
  out.each("link_received_bytes_total", "Bytes received over a link.", links, node,
           &LinkStatus::bytes_in);
  out.each("link_sent_bytes_total", "Bytes sent over a link.", links, node, &LinkStatus::bytes_out);
}

void expose(Exposition& out, const std::vector<OutboxStatus>& outboxes) {
  const auto names = [](const OutboxStatus& outbox) {
    return label("domain", outbox.domain) + ',' + label("via", outbox.via);
  };
  out.each("outbox_queued", "Writes that wait here for their master.", outboxes, names,
           &OutboxStatus::queued);
}

void expose(Exposition& out, const std::vector<GroupStatus>& groups, const std::string& self) {
  const auto name = [](const GroupStatus& group) { return label("group", group.group); };
  out.each("group_term", "A replica group's term.", groups, name, &GroupStatus::term);
  out.each("group_has_leader", "1 while a replica group has a leader.", groups, name,
           [](const GroupStatus& group) { return !group.leader.empty(); });
  out.each("group_is_leader", "1 while this node leads a replica group.", groups, name,
           [&](const GroupStatus& group) { return group.leader == self; });
  out.each("group_has_problem", "1 while `status` names a problem of a replica group.", groups,
           name, [](const GroupStatus& group) { return group.problem.has_value(); });
  out.each("group_members", "Members of a replica group.", groups, name,
           [](const GroupStatus& group) { return group.members.size(); });
  out.each("group_in_sync_members", "Members that hold everything committed.", groups, name,
           [](const GroupStatus& group) { return group.in_sync.size(); });
  out.each("group_lag_entries", "Committed entries that the slowest member lacks.", groups, name,
           &GroupStatus::lag);
}

void expose(Exposition& out, const std::vector<DomainStatus>& domains) {
  const auto name = [](const DomainStatus& domain) { return label("domain", domain.domain); };
  out.each("domain_topics", "Topics with a value in a domain of this master.", domains, name,
           &DomainStatus::topics);
  out.each("domain_seq", "The newest position in a domain's log.", domains, name,
           &DomainStatus::seq);
}

}  // namespace

MetricsScrape::MetricsScrape(Network& network, Login login,
                             std::function<void(Result<std::string>)> done)
    : network_{network}, login_{std::move(login)}, done_{std::move(done)} {
  const auto take = [this](Reply reply) {
    if (reply.error) return std::exchange(done_, nullptr)(*reply.error);
    status_ = std::move(reply);
    if (status_.domains) domains_ = std::move(*status_.domains);
    truncated_ = domains_.size() > kMaxDomains;
    if (truncated_) domains_.resize(kMaxDomains);
    if (auto& outboxes = status_.outboxes; outboxes && outboxes->size() > kMaxDomains) {
      std::ranges::sort(*outboxes, std::greater{}, &OutboxStatus::queued);
      outboxes->resize(kMaxDomains);
      truncated_ = true;
    }
    list_next_domain();
  };
  call_ = std::make_unique<OneShotRequest>(network_.loop(), network_.broker(), login_,
                                           Request{.op = Op::status}, take);
}

void MetricsScrape::list_next_domain() {
  if (listed_ == domains_.size() || queues_.size() >= kMaxQueues) {
    truncated_ |= listed_ < domains_.size();
    return std::exchange(done_, nullptr)(render());
  }
  Request list{.op = Op::list, .domain = domains_[listed_].domain, .kind = "queues"};
  list.limit = kMaxQueues - queues_.size();
  call_ = std::make_unique<OneShotRequest>(
      network_.loop(), network_.broker(), login_, std::move(list), [this](Reply reply) {
        truncated_ |= reply.next || reply.error;
        for (auto& item : std::move(reply.items).value_or(std::vector<Item>{})) {
          queues_.push_back({domains_[listed_].domain, std::move(item)});
        }
        ++listed_;
        list_next_domain();
      });
}

std::string MetricsScrape::render() const {
  Exposition out;
  if (status_.counters) expose(out, *status_.counters);
  if (status_.links) expose(out, *status_.links);
  if (status_.outboxes) expose(out, *status_.outboxes);
  if (status_.groups) expose(out, *status_.groups, network_.config().node_id);
  expose(out, domains_);

  const auto names = [](const Queue& queue) {
    return label("domain", queue.domain) + ',' + label("queue", queue.counts.name);
  };
  const auto gauge = [&](std::string_view name, std::string_view help, auto member) {
    out.each(name, help, queues_, names,
             [&](const Queue& queue) { return (queue.counts.*member).value_or(0); });
  };
  gauge("queue_ready_jobs", "Jobs that wait for a worker.", &Item::ready);
  gauge("queue_delayed_jobs", "Jobs whose time has not come.", &Item::delayed);
  gauge("queue_leased_jobs", "Jobs that workers hold.", &Item::leased);
  gauge("queue_dead_jobs", "Jobs that used up their attempts or their time.", &Item::dead);
  gauge("queue_workers", "Workers registered with a queue.", &Item::workers);
  out.each("queue_oldest_job_seconds", "The longest wait of a ready job.", queues_, names,
           [](const Queue& queue) { return queue.counts.oldest.value_or(0) * kPerMilli; });
  out.single("metrics_truncated", "1 if some domains or queues are left out.", truncated_);
  return std::move(out.text);
}

}  // namespace blaster
