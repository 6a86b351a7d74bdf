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

  // For a figure that some rows lack.
  template <class Row>
  void known(std::string_view name, std::string_view help, std::vector<Row> rows, auto labels,
             std::optional<std::int64_t> Row::*figure, double unit = 1) {
    std::erase_if(rows, [&](const Row& row) { return !(row.*figure); });
    each(name, help, rows, labels,
         [&](const Row& row) { return (row.*figure).value_or(0) * unit; });
  }

  void histogram(std::string_view name, std::string_view help, const Histogram& times) {
    describe(name, help, "histogram");
    std::int64_t count = 0;
    for (std::size_t at = 0; at < times.counts.size(); ++at) {
      const auto bound = at < Histogram::kBounds.size()
                             ? fmt::format("{:g}", Histogram::kBounds.at(at) * kPerMicro)
                             : "+Inf";
      sample(fmt::format("{}_bucket{{{}}}", name, label("le", bound)),
             count += times.counts.at(at));
    }
    sample(fmt::format("{}_sum", name), times.total.count() * kPerMicro);
    sample(fmt::format("{}_count", name), count);
  }

  std::string text;

 private:
  void describe(std::string_view name, std::string_view help, std::string_view type) {
    text += fmt::format("# HELP blaster_{0} {1}\n# TYPE blaster_{0} {2}\n", name, help, type);
  }
  // The plus makes a number of a bool.
  void sample(std::string_view series, auto value) {
    text += fmt::format("blaster_{} {}\n", series, +value);
  }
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
  out.single("received_total", "Messages that arrived over links.", node.received);
  out.single("outbox_expired_total", "Publishes whose ttl ran out in an outbox.", node.expired);
  out.single("outbox_replaced_total", "Publishes that a later one replaced there.", node.replaced);
  out.single("store_bytes", "Size of the store.", node.store_bytes);
  out.single("store_full", "1 while the store refuses new data.", node.store_full);
  out.single("undelivered_writes", "Queued writes that their master refused.", node.undelivered);
}

void expose(Exposition& out, Measurements taken) {
  out.histogram("commit_seconds", "Time taken by commits to the store.", taken.commits);
  out.histogram("request_seconds", "Time from a request to its reply, long polls aside.",
                taken.requests);
  // A series that starts at 0 shows its first refusal as a rise.
  for (int code = 0; code <= static_cast<int>(Code::timeout); ++code) {
    taken.refusals.try_emplace(static_cast<Code>(code));
  }
  out.each(
      "refusals_total", "Requests that were refused or failed, by code.", taken.refusals,
      [](const auto& row) { return label("code", name_of(row.first)); },
      [](const auto& row) { return row.second; });
  using Memory = Measurements::Memory;
  const auto setting = [](const Memory& row) { return label("limit", row.setting); };
  out.each("memory_bytes", "Memory that counts against a limit.", taken.memory, setting,
           &Memory::used);
  out.each("memory_limit_bytes", "That limit.", taken.memory, setting, &Memory::limit);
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
  out.known("link_changed_timestamp_seconds", "When a link went up or down.", links, node,
            &LinkStatus::since, kPerMilli);
  out.known("link_send_bytes_per_second", "A line's measured rate towards a node.", links, node,
            &LinkStatus::rate);
  out.known("link_receive_bytes_per_second", "A line's measured rate from a node.", links, node,
            &LinkStatus::rate_in);
  out.known("site_backlog_messages", "Writes that wait at a site, as it last reported.", links,
            node, &LinkStatus::backlog);
  out.known("site_backlog_bytes", "Their size.", links, node, &LinkStatus::backlog_bytes);
  out.known("site_backlog_oldest_seconds", "The longest wait among them.", links, node,
            &LinkStatus::backlog_oldest, kPerMilli);
}

void expose(Exposition& out, const std::vector<OutboxStatus>& outboxes) {
  const auto names = [](const OutboxStatus& outbox) {
    return label("domain", outbox.domain) + ',' + label("via", outbox.via);
  };
  out.each("outbox_queued", "Writes that wait here for their master.", outboxes, names,
           &OutboxStatus::queued);
  out.each("outbox_bytes", "Their size.", outboxes, names, &OutboxStatus::bytes);
  out.each("outbox_oldest_seconds", "The longest wait among them.", outboxes, names,
           [](const OutboxStatus& outbox) { return outbox.oldest * kPerMilli; });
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

using Listed = MetricsScrape::Listed;

std::string labels_of(const Listed& row, std::string_view kind) {
  return label("domain", row.domain) + ',' + label(kind, row.item.name);
}

auto figure(std::optional<std::int64_t> Item::*member) {
  return [member](const Listed& row) { return (row.item.*member).value_or(0); };
}

void expose_queues(Exposition& out, const std::vector<Listed>& queues) {
  const auto names = [](const Listed& row) { return labels_of(row, "queue"); };
  const auto gauge = [&](std::string_view name, std::string_view help, auto member) {
    out.each(name, help, queues, names, figure(member));
  };
  gauge("queue_ready_jobs", "Jobs that wait for a worker.", &Item::ready);
  gauge("queue_delayed_jobs", "Jobs whose time has not come.", &Item::delayed);
  gauge("queue_leased_jobs", "Jobs that workers hold.", &Item::leased);
  gauge("queue_dead_jobs", "Jobs that used up their attempts or their time.", &Item::dead);
  gauge("queue_workers", "Workers registered with a queue.", &Item::workers);
  out.each("queue_oldest_job_seconds", "The longest wait of a ready job.", queues, names,
           [](const Listed& row) { return row.item.oldest.value_or(0) * kPerMilli; });
}

void expose_durables(Exposition& out, const std::vector<Listed>& durables) {
  const auto names = [](const Listed& row) {
    return labels_of(row, "durable") + ',' + label("user", row.item.user.value_or(""));
  };
  out.each("durable_lag_bytes", "Log that a durable subscription holds back.", durables, names,
           figure(&Item::bytes));
  out.each("durable_lag_messages", "Messages that a durable subscription has yet to acknowledge.",
           durables, names, figure(&Item::lag));
}

void expose_consumer_groups(Exposition& out, const std::vector<Listed>& groups) {
  const auto names = [](const Listed& row) {
    return labels_of(row, "group") + ',' + label("topic", row.item.topic.value_or("")) + ',' +
           label("xpath", row.item.xpath.value_or(""));
  };
  out.each("consumer_group_lag_messages", "Messages that a consumer group has yet to get through.",
           groups, names, figure(&Item::lag));
  out.each("consumer_group_members", "Members of a consumer group.", groups, names,
           figure(&Item::members));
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
    list_next();
  };
  call_ = std::make_unique<OneShotRequest>(network_.loop(), network_.broker(), login_,
                                           Request{.op = Op::status}, take);
}

// Each kind in each domain, one request at a time.
void MetricsScrape::list_next() {
  if (asked_ == domains_.size() * kKinds.size()) return std::exchange(done_, nullptr)(render());
  const auto& domain = domains_[asked_ / kKinds.size()].domain;
  const auto kind = asked_++ % kKinds.size();
  auto& rows = listed_.at(kind);
  Request list{.op = Op::list, .domain = domain, .kind = std::string{kKinds.at(kind)}};
  list.limit = kMaxListed + 1 - rows.size();
  const auto take = [this, &domain, &rows](Reply reply) {
    for (auto& item : std::move(reply.items).value_or(std::vector<Item>{})) {
      rows.push_back({domain, std::move(item)});
    }
    truncated_ |= reply.error || rows.size() > kMaxListed;
    if (rows.size() > kMaxListed) rows.resize(kMaxListed);
    list_next();
  };
  call_ = std::make_unique<OneShotRequest>(network_.loop(), network_.broker(), login_,
                                           std::move(list), take);
}

std::string MetricsScrape::render() const {
  Exposition out;
  if (status_.counters) expose(out, *status_.counters);
  if (status_.links) expose(out, *status_.links);
  if (status_.outboxes) expose(out, *status_.outboxes);
  if (status_.groups) expose(out, *status_.groups, network_.config().node_id);
  expose(out, domains_);
  expose(out, network_.measurements());
  out.single("failed_logins_total", "Logins that were refused.", network_.failed_logins());
  out.single("connections_limit", "Connections that the node takes.", network_.capacity());
  const auto& [queues, durables, groups] = listed_;
  expose_queues(out, queues);
  expose_durables(out, durables);
  expose_consumer_groups(out, groups);
  out.single("metrics_truncated", "1 if some domains, queues, durables or groups are left out.",
             truncated_);
  return std::move(out.text);
}

}  // namespace blaster
