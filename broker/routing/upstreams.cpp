#include "broker/routing/upstreams.hpp"

namespace blaster {
namespace {

constexpr Millis kSweepDelay{100};

}  // namespace

Upstream& Upstreams::to(const std::string& domain, std::uint32_t partition) {
  const auto node = node_of_domain(domain);
  if (!node) return find(domain, partition, node_.router->route(domain, partition));
  Hop hop;
  if (*node != node_.self()) hop = {.nodes = {std::string{*node}}, .stratum = 1};
  last_.hop = nullptr;
  auto& upstream = find(node_domain(*node), 0, hop);
  last_.hop = nullptr;
  return upstream;
}

Upstream& Upstreams::to(const KeyView& key, std::string_view content) {
  if (node_of_domain(key.domain)) return to(std::string{key.domain});
  const auto& hop = node_.router->route(key, content);
  if (repeats_last(key.domain, 0, hop)) return *last_.upstream;
  const std::string domain{key.domain};
  return find(domain, 0, within_one_store(domain, hop));
}

// A domain has one set of records on a node, so where a group of this node is involved, a rule on
// content cannot split it between the group and the node.
const Hop& Upstreams::within_one_store(const std::string& domain, const Hop& hop) const {
  if (!hop.by_content) return hop;
  const auto& own = node_.router->route(domain);
  return hop.has_member(node_.self()) || (hop.local() && own.has_member(node_.self())) ? own : hop;
}

Upstream& Upstreams::find(const std::string& domain, std::uint32_t partition, const Hop& hop) {
  if (repeats_last(domain, partition, hop)) return *last_.upstream;
  const auto rule_name = hop.by_content ? "*" : node_.router->rule_name(domain);
  const DomainId id{node_of_domain(domain) ? domain : std::string{rule_name}, partition};
  const Key key{id, hop.nodes, hop.group, hop.stratum, hop.dirty_read, hop.by_content};
  const auto [at, added] = upstreams_.try_emplace(key, node_, id, hop);
  if (added) at->second.choose();
  if (added && node_of_domain(domain)) sweep_timer_.by(node_.loop.now() + kSweepDelay);
  last_ = {node_.generation, &hop, domain, partition, &at->second};
  return at->second;
}

void Upstreams::sweep() {
  const auto is_spare = [](const auto& entry) {
    const Upstream& upstream = entry.second;
    return node_of_domain(upstream.key_.name) && upstream.down() && upstream.users_.empty() &&
           upstream.pin_.use_count() == 1;
  };
  if (std::erase_if(upstreams_, is_spare) > 0) ++node_.generation;
}

Fault Upstreams::check_one_master(const std::string& domain, const SelectorText& selection) const {
  if (node_of_domain(domain) || !node_.router->looks_at_content(domain)) return std::nullopt;
  const auto selector = Selector::compile({selection.topic, {}, selection.literal});
  if (!selector) return selector.error();
  const auto hops = node_.router->hops_for(domain, *selector);
  const auto next_nodes = [&](const Hop* hop) { return within_one_store(domain, *hop).nodes; };
  if (std::ranges::adjacent_find(hops, std::not_equal_to{}, next_nodes) == hops.end()) {
    return std::nullopt;
  }
  return Error{Code::conflict,
               "rules on content at " + node_.self() + " share these topics of " +
                   describe_domain(domain) +
                   " among masters, and a consumer group reads at only one; choose a "
                   "`topic` that one master has, or give the domain a rule that outranks those"};
}

std::vector<Branch> Upstreams::branches(const DomainScope& scope,
                                        std::optional<std::string_view> topic, bool plain) {
  if (scope.domain && node_of_domain(*scope.domain)) {
    auto& upstream = to(*scope.domain);
    return {{&upstream, scope, false, upstream.pin_}};
  }
  std::vector<Branch> branches;
  for (auto& source : node_.router->sources(scope, topic)) {
    const auto& domain = source.rule_name;
    const auto& hop = *source.hop;
    if (&within_one_store(domain, hop) != &hop) continue;
    auto& upstream = find(domain, 0, hop);
    const bool named_elsewhere = (source.scope.domain || domain != "*") && !domain.empty() &&
                                 !hop.by_content && !hop.local() && !upstream.member();
    if (plain && named_elsewhere) continue;
    branches.push_back({&upstream, std::move(source.scope), hop.by_content});
  }
  return branches;
}

// Every upstream has its new link before any user hears of it, since users look at other upstreams
// too.
void Upstreams::reconsider() {
  ++node_.generation;
  std::vector<Upstream*> changed;
  for (auto& [key, upstream] : upstreams_) {
    if (upstream.choose()) changed.push_back(&upstream);
  }
  for (auto* upstream : changed) upstream->notify();
  node_.links->advertise_soon();
}

Adverts Upstreams::adverts() {
  Adverts adverts;
  auto domains = node_.router->domains();
  if (!holds(domains, "*")) domains.emplace_back("*");
  for (const auto& domain : domains) {
    for (const auto partition : node_.router->partitions(domain)) {
      adverts[{domain, partition}] = to(domain, partition).advert(domain);
    }
  }
  for (const auto& pattern : domains) {
    if (is_pattern(pattern)) pass_on_adverts(pattern, adverts);
  }
  advertise_nodes(adverts);
  log_problems();
  return adverts;
}

// What the node above says of domains that only this pattern covers here holds below as well.
void Upstreams::pass_on_adverts(const std::string& pattern, Adverts& adverts) {
  const auto& upstream = to(pattern);
  const auto* above = node_.links->find(upstream.via());
  if (above == nullptr) return;
  for (const auto& [id, advert] : above->adverts) {
    if (id.partition != 0 || node_of_domain(id.name) || holds(advert.path, node_.self())) continue;
    if (node_.router->rule_name(id.name) == pattern)
      adverts.try_emplace(id, upstream.advert(id.name));
  }
}

void Upstreams::advertise_nodes(Adverts& adverts) const {
  const auto offer = [&](const std::string& domain, Names path) {
    path.insert(path.begin(), node_.self());
    auto& known = adverts[{domain, 0}];
    if (known.path.empty() || path.size() < known.path.size()) known = {domain, 0, std::move(path)};
  };
  for (const auto& [name, peer] : node_.links->peers()) {
    if (peer.link() == nullptr) continue;
    offer(node_domain(name), {name});
    for (const auto& [id, advert] : peer.adverts) {
      if (node_of_domain(id.name)) offer(id.name, advert.path);
    }
  }
}

std::vector<RouteStatus> Upstreams::routes() {
  std::vector<RouteStatus> routes;
  for (const auto& domain : node_.router->domains()) {
    const auto& partitions = node_.router->partitions(domain);
    for (const auto partition : partitions) {
      const auto& upstream = to(domain, partition);
      const auto advert = upstream.advert(domain);
      auto& route = routes.emplace_back();
      route = {domain, advert.complete ? advert.path.back() : "", upstream.via(),
               upstream.hop().stratum, advert.dirty_read};
      if (partitions.size() > 1) route.partition = partition;
      if (advert.loops) {
        route.problem = "the route is a loop through " + join_names(advert.path, " > ") +
                        "; give one of these nodes a <master> rule of its own";
      } else if (upstream.hop().dirty_read && !advert.dirty_read) {
        route.problem = "dirtyRead is off, because it is declared here but not at every level of " +
                        join_names(advert.path, " > ") + "; declare it there too";
      }
    }
  }
  return routes;
}

void Upstreams::log_problems() {
  for (const auto& route : routes()) {
    const DomainId id{route.domain, static_cast<std::uint32_t>(route.partition.value_or(0))};
    const auto problem = route.problem.value_or("");
    if (std::exchange(logged_problems_[id], problem) == problem || problem.empty()) continue;
    node_.loop.log(Severity::warning, "in " + describe_domain(route.domain) + ", " + problem);
  }
}

}  // namespace blaster
