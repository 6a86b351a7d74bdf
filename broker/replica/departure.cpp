#include "broker/replica/departure.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "broker/replica/adoption.hpp"
#include "broker/replica/log.hpp"

namespace blaster {
namespace {

// A disk whose first commit is seen before it has reported.
class AmendedDisk final : public Disk {
 public:
  AmendedDisk(Disk& disk, Batch amendment)
      : disk_{disk}, pending_{std::make_shared<const Batch>(std::move(amendment))} {
    if (pending_->empty()) return;
    disk_.commit(pending_, lifetime_.guard([this] { pending_ = std::make_shared<const Batch>(); }));
  }

  std::optional<std::string> get(std::string_view key) const override {
    return Overlay{disk_, *pending_}.get(key);
  }
  void scan(const KeyRange& range, const Visitor& visit) const override {
    Overlay{disk_, *pending_}.scan(range, visit);
  }
  void commit(std::shared_ptr<const Batch> batch, std::function<void()> done) override {
    disk_.commit(std::move(batch), std::move(done));
  }
  bool full() const override { return disk_.full(); }
  std::uint64_t size_bytes() const override { return disk_.size_bytes(); }
  std::uint64_t identity() const override { return disk_.identity(); }
  std::uint64_t starts() const override { return disk_.starts(); }

 private:
  Disk& disk_;
  std::shared_ptr<const Batch> pending_;
  Lifetime lifetime_;
};

// Reads no record of the groups in `except`, which deal with their own damage.
Names stored_groups(const Records& records, const Names& except) {
  Batch hidden;
  for (const auto& name : except) hidden.clear(starting_with(replica::Log::prefix_for(name)));
  for (Names groups;;) {
    const auto known = groups.size();
    Overlay{records, hidden}.scan(starting_with("r"), [&](std::string_view key, auto /*value*/) {
      groups.emplace_back(key.substr(1, key.find('\0') - 1));
      return false;
    });
    if (groups.size() == known) return groups;
    hidden.clear(starting_with(replica::Log::prefix_for(groups.back())));
  }
}

}  // namespace

std::unique_ptr<Disk> leave_former_groups(Loop& loop, Disk& disk, const Names& memberships,
                                          const std::function<bool(const DomainId&)>& masters) {
  Batch amendment;
  for (const auto& name : stored_groups(disk, memberships)) {
    const GroupSettings settings{name};
    replica::Log log{loop, disk, settings};
    log.load();
    bool needed = false;
    bool whole = log.whole();
    for (const auto& [prefix, claim] : log.claims()) {
      if (!masters(replica::domain_of(prefix))) continue;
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
  return std::make_unique<AmendedDisk>(disk, std::move(amendment));
}

}  // namespace blaster
