#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>

#include "broker/base/headroom.hpp"
#include "broker/domain/domain.hpp"
#include "broker/domain/suspension_watch.hpp"

namespace blaster {

// The domains that one disk holds and this node is the master of: those of its own store, or those
// of a group while it leads. A domain is made when first named, and let go if it stays empty.
// One that has been emptied is let go, with its log, when the limit on domains is near.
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
  // `expected` accepts. With `loaded`, it recovers over several turns and then calls that; until
  // then it must not be used. If a group's records are damaged, that never comes.
  MasterDomains(Loop& loop, Disk& disk, LogMemory& memory, const Millis& grace,
                const std::function<bool(const DomainId&)>& owns,
                std::function<bool(const std::string&)> expected,
                std::function<void()> loaded = {});

  // The pointer is good for this turn. Refuses past the limit on domains.
  Result<Domain*> open(const std::string& name, std::uint32_t partition = 0);
  // Reading makes a domain too. Asked first, this keeps a quarter of the limit for writers.
  Fault check_room_for_reader(const std::string& name);
  // The log of the first domain with this name or a later one; null if there is none.
  MasterLog* log_from(const std::string& name);
  std::vector<MasterLog*> logs();

  // The writes depend on values that their domain is still loading, and should be tried later.
  bool awaits_loading(const Slice& writes) { return !unfinished_.empty() && awaits_table(writes); }
  // The same for a request. handle() refuses it.
  bool awaits_loading(const Request& request, std::uint32_t partition = 0);
  // For writes that await loading and whose client has gone. They are applied after it, unanswered.
  void defer(const Slice& writes);
  // For writes as they arrive. Once much has been deferred, no more may begin to wait. So what is
  // deferred is bounded by that much and what connections were holding already.
  Fault check_room_to_wait(const Slice& writes) {
    return deferred_bytes_ > kMaxDeferredBytes && awaits_loading(writes) ? still_loading()
                                                                         : Fault{};
  }
  void handle(Command&& command, Responder respond);
  void limits_changed();
  Journal& journal() { return journal_; }
  Headroom& headroom() { return headroom_; }
  std::int64_t scheduled() const;  // The jobs that schedules have enqueued.

 private:
  static constexpr std::size_t kMaxDeferredBytes = 16 * kMiB;

  struct Held {
    std::unique_ptr<Limits> limits;  // The node's, with what is set for this domain.
    std::unique_ptr<Domain> domain;
    std::int64_t used_at = 0;  // The journal's commits, when it was last opened.
  };
  using Domains = std::map<DomainId, Held>;
  struct Deferred {
    std::deque<Slice> writes;
    std::set<std::string, std::less<>> topics;  // Later writes to these must not overtake them.
  };

  static Error still_loading();
  Domain& add(const DomainId& id);
  bool load_some();
  void load_in_turn();
  bool awaits_table(const Slice& writes);
  bool finish_if_loaded(const DomainId& id);
  void finish_all_loaded();
  void renew_log_salt();
  void begin_epochs();
  bool is_below(std::size_t limit);
  bool is_spare(const Domains::value_type& entry) const;
  void sweep();
  void keep_remains(const DomainId& id);

  Loop& loop_;
  LogMemory& memory_;
  const Millis& grace_;
  std::function<bool(const std::string&)> expected_;
  std::function<void()> loaded_;
  Journal journal_;
  Headroom headroom_{loop_};
  std::vector<DomainId> unloaded_;  // The next is at the back.
  MasterLog* loading_ = nullptr;
  std::size_t load_steps_ = 0;
  // Those whose logs may still be loading by themselves.
  std::map<DomainId, Deferred> unfinished_;
  std::size_t deferred_bytes_ = 0;
  std::uint64_t log_salt_ = 0;
  // A group needs none: a leader that has stood still has been replaced.
  std::optional<SuspensionWatch> suspension_watch_;
  std::int64_t scheduled_in_swept_ = 0;
  std::size_t spare_ = 0;  // How many may go at the next sweep, as last counted.
  Instant counted_at_ = Instant::min();
  Domains domains_;
  Domains::iterator last_opened_ = domains_.end();
  std::list<DomainId> remains_;  // Those that were let go and have left records, oldest first.
  std::map<DomainId, std::list<DomainId>::iterator> remains_by_id_;
  std::map<std::string, std::size_t> pinned_;  // Domains that are watched by name, and how often.
  std::list<LogWatcher*> watchers_;            // Of all domains.
  Timer load_timer_{loop_, [this] { load_in_turn(); }};
  Timer deferred_timer_{loop_, [this] { finish_all_loaded(); }};
  Timer sweep_timer_{loop_, [this] { sweep(); }};
};

}  // namespace blaster
