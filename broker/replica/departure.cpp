#include "broker/replica/departure.hpp"

#include <fmt/format.h>

#include "broker/replica/replica_log.hpp"

namespace blaster {
namespace {

using DomainTest = std::function<bool(const DomainId&)>;

// Reads past the damaged records of the node's groups, which find and repair them by themselves.
class OwnRecords final : public RecordSource {
 public:
  OwnRecords(const RecordSource& base, Names memberships, DomainTest is_own)
      : base_{base}, memberships_{std::move(memberships)}, is_own_{std::move(is_own)} {}

  std::optional<std::string> get(std::string_view key) const override try {
    return base_.get(key);
  } catch (const DamagedRecord& damage) {
    if (!groups_part(damage.key())) throw;
    return std::nullopt;  // Only a search that finds nothing meets the records beside it.
  }

  void scan(const KeyRange& range, const Visitor& visit) const override try {
    base_.scan(range, visit);
  } catch (const DamagedRecord& damage) {
    const auto part = groups_part(damage.key());
    if (!part) throw;
    if (range.contains(damage.key()) && part->to < range.to) scan({part->to, range.to}, visit);
  }

 private:
  // The group's log or domain that the key lies in.
  std::optional<KeyRange> groups_part(const std::string& key) const {
    for (const auto& group : memberships_) {
      const auto log = replica::ReplicaLog::prefix_for(group);
      if (key.starts_with(log)) return starting_with(log);
    }
    const auto domain = domain_of(prefix_of(key));
    const auto prefix = domain_prefix(domain);
    if (!key.starts_with(prefix) || is_own_(domain)) return std::nullopt;
    return starting_with(prefix);
  }

  const RecordSource& base_;
  Names memberships_;
  DomainTest is_own_;
};

// A disk whose first commit is seen before it has reported.
class AmendedDisk final : public Disk {
 public:
  AmendedDisk(Disk& disk, OwnRecords records, WriteBatch amendment)
      : disk_{disk},
        records_{std::move(records)},
        pending_{std::make_shared<const WriteBatch>(std::move(amendment))} {
    if (pending_->empty()) return;
    disk_.commit(pending_,
                 lifetime_.guard([this] { pending_ = std::make_shared<const WriteBatch>(); }));
  }

  std::optional<std::string> get(std::string_view key) const override {
    return Overlay{records_, *pending_}.get(key);
  }
  void scan(const KeyRange& range, const Visitor& visit) const override {
    Overlay{records_, *pending_}.scan(range, visit);
  }
  void commit(std::shared_ptr<const WriteBatch> batch, std::function<void()> done) override {
    disk_.commit(std::move(batch), std::move(done));
  }
  void fetch(Fetch wanted) override {
    wanted.leave_out(*pending_);
    disk_.fetch(std::move(wanted));
  }
  bool full() const override { return disk_.full(); }
  std::uint64_t size_bytes() const override { return disk_.size_bytes(); }
  std::uint64_t capacity_bytes() const override { return disk_.capacity_bytes(); }
  std::uint64_t identity() const override { return disk_.identity(); }
  std::uint64_t starts() const override { return disk_.starts(); }

 private:
  Disk& disk_;
  OwnRecords records_;
  std::shared_ptr<const WriteBatch> pending_;
  Lifetime lifetime_;
};

Names former_groups(const RecordSource& records, const Names& memberships) {
  WriteBatch hidden;
  const auto hide = [&](const std::string& group) {
    hidden.clear(starting_with(replica::ReplicaLog::prefix_for(group)));
  };
  std::ranges::for_each(memberships, hide);
  Names groups;
  try {
    for (std::size_t seen = 0; seen == groups.size(); ++seen) {
      if (seen > 0) hide(groups.back());
      Overlay{records, hidden}.scan(starting_with("r"), [&](std::string_view key, auto /*value*/) {
        groups.emplace_back(key.substr(1, key.find('\0') - 1));
        return false;
      });
    }
  } catch (const DamagedRecord& damage) {
    // A scan also checks the records on either side, and a member's own are its group's to repair.
    if (memberships.empty() && damage.key().starts_with('r')) throw;
  } catch (const Damaged&) {
    if (memberships.empty()) throw;
  }
  return groups;
}

}  // namespace

std::unique_ptr<Disk> leave_former_groups(Loop& loop, Disk& disk, const Names& memberships,
                                          const DomainTest& masters, const DomainTest& is_own) {
  WriteBatch amendment;
  for (const auto& name : former_groups(disk, memberships)) {
    const GroupSettings settings{name};
    replica::ReplicaLog log{loop, disk, settings};
    log.load();
    bool needed = false;
    bool whole = log.whole();
    for (const auto& [prefix, claim] : log.claims()) {
      if (!masters(domain_of(prefix))) continue;
      needed = true;
      whole = whole && (!claim.importing || claim.source == disk.identity());
    }
    if (!needed) continue;
    if (!whole) {
      throw Damaged{fmt::format(
          "this node has only part of the records of group {}, and cannot be their master; let it "
          "rejoin the group, or use another member's store",
          name)};
    }
    loop.log(Severity::warning,
             fmt::format("leaving group {}: this node is now the only master of its copy", name));
    log.dissolve(amendment);
  }
  return std::make_unique<AmendedDisk>(disk, OwnRecords{disk, memberships, is_own},
                                       std::move(amendment));
}

}  // namespace blaster
