#pragma once

#include <list>
#include <map>

#include "broker/domain/domain.hpp"

namespace blaster {

// The domains that one disk holds and this node is the master of: those of its own store, or those
// of a group while it leads. A domain is made when first named, and let go if it stays empty.
class MasterDomains {
 public:
  // Keeps a watcher told of the logs of one domain, or of all.
  class Watch {
   public:
    Watch(MasterDomains& master_domains, const std::optional<std::string>& domain,
          LogWatcher& watcher)
        : master_domains_{master_domains}, domain_{domain} {
      if (domain_) {
        ++master_domains_.pinned_[*domain_];
      } else {
        place_ = master_domains_.watchers_.insert(master_domains_.watchers_.end(), &watcher);
      }
    }

    ~Watch() {
      if (!domain_) {
        master_domains_.watchers_.erase(place_);
      } else if (--master_domains_.pinned_[*domain_] == 0) {
        master_domains_.pinned_.erase(*domain_);
      }
    }

    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

   private:
    MasterDomains& master_domains_;
    std::optional<std::string> domain_;
    std::list<LogWatcher*>::iterator place_;
  };

  // Recovers the stored domains that `owns` accepts. The limit on domains never shuts out one that
  // `expected` accepts.
  MasterDomains(Loop& loop, Disk& disk, LogMemory& memory, const Millis& grace,
                const std::function<bool(const DomainId&)>& owns,
                std::function<bool(const std::string&)> expected);

  // The pointer is good for this turn. Refuses past the limit on domains.
  Result<Domain*> open(const std::string& name, std::uint32_t partition = 0);
  // The log of the first domain with this name or a later one; null if there is none.
  MasterLog* log_from(const std::string& name);
  std::vector<MasterLog*> logs();

  void handle(Command&& command, Responder respond);
  Journal& journal() { return journal_; }

 private:
  using Domains = std::map<DomainId, std::unique_ptr<Domain>>;

  Domain& add(const DomainId& id);
  void sweep();

  Loop& loop_;
  LogMemory& memory_;
  const Millis& grace_;
  std::function<bool(const std::string&)> expected_;
  Journal journal_;
  Domains domains_;
  Domains::iterator last_opened_ = domains_.end();
  std::map<std::string, std::size_t> pinned_;  // Domains that are watched by name, and how often.
  std::list<LogWatcher*> watchers_;            // Of all domains.
  Timer sweep_timer_{loop_, [this] { sweep(); }};
};

}  // namespace blaster
