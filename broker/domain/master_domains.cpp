#include "broker/domain/master_domains.hpp"

#include "broker/base/names.hpp"

namespace blaster {

MasterDomains::MasterDomains(Loop& loop, Disk& disk, LogMemory& memory, const Millis& grace,
                             const std::function<bool(const DomainId&)>& owns,
                             std::function<bool(const std::string&)> expected)
    : loop_{loop},
      memory_{memory},
      grace_{grace},
      expected_{std::move(expected)},
      journal_{loop, disk} {
  for (const auto& id : stored_domains(disk)) {
    if (owns(id)) add(id);
  }
}

Result<Domain*> MasterDomains::open(const std::string& name, std::uint32_t partition) {
  if (last_opened_ == domains_.end() || last_opened_->first.partition != partition ||
      last_opened_->first.name != name) {
    last_opened_ = domains_.find({name, partition});
  }
  if (last_opened_ != domains_.end()) return last_opened_->second.get();
  if (auto fault = check_domain(name)) return *fault;
  if (domains_.size() >= memory_.limits().domains && !expected_(name)) {
    sweep_timer_.by(loop_.now() + Millis{100});
    return Error{Code::full, "this node is the master of " + std::to_string(domains_.size()) +
                                 " domains; use one that exists, or raise limits/domains"};
  }
  sweep_timer_.by(loop_.now() + std::chrono::minutes{1});
  return &add({name, partition});
}

Domain& MasterDomains::add(const DomainId& id) {
  auto made = std::make_unique<Domain>(
      DomainContext{id, domain_prefix(id), loop_, journal_, memory_.limits(), grace_}, memory_);
  auto& domain = *domains_.emplace(id, std::move(made)).first->second;
  if (id.partition == 0) {
    for (auto* watcher : watchers_) watcher->log_opened(domain.log());
  }
  return domain;
}

// Callbacks that wait for a commit may refer to a domain, so none goes while there are any.
void MasterDomains::sweep() {
  if (!journal_.idle()) return sweep_timer_.after(Millis{100});
  last_opened_ = domains_.end();
  std::erase_if(domains_, [this](const Domains::value_type& entry) {
    if (!entry.second->unused() || pinned_.contains(entry.first.name)) return false;
    for (auto* watcher : watchers_) watcher->log_closing(entry.second->log());
    return true;
  });
}

MasterLog* MasterDomains::log_from(const std::string& name) {
  for (auto at = domains_.lower_bound({name, 0}); at != domains_.end(); ++at) {
    if (at->first.partition == 0) return &at->second->log();
  }
  return nullptr;
}

std::vector<MasterLog*> MasterDomains::logs() {
  std::vector<MasterLog*> logs;
  for (const auto& [id, domain] : domains_) {
    if (id.partition == 0) logs.push_back(&domain->log());
  }
  return logs;
}

void MasterDomains::handle(Command&& command, Responder respond) {
  auto domain = open(command.request.domain.value_or(""), command.partition);
  if (!domain) return respond(refusal(domain.error()));
  (*domain)->handle(std::move(command), std::move(respond));
}

}  // namespace blaster
