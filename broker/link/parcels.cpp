#include "broker/link/parcels.hpp"

#include "broker/base/keys.hpp"
#include "client/wire/binary.hpp"

namespace blaster {
namespace {

constexpr std::size_t kShelfBytes = 256 * kMiB;
constexpr std::size_t kShelfParcels = 16'384;
constexpr std::size_t kPartBytes = 256 * kKiB;
constexpr std::chrono::days kKeepPart{7};
constexpr std::chrono::minutes kKeepWhole{5};
constexpr std::chrono::minutes kSweepPeriod{1};
constexpr std::chrono::seconds kSlowParcel{3};
constexpr std::string_view kParcelRecords = "p";

// Some of a parcel's bytes, under its key and their offset. This is the store's format.
struct StoredPart {
  std::uint64_t size = 0;  // Of the whole.
  std::int64_t time = 0;   // On the wall clock.
  std::string bytes;

  static void fields(auto& self, auto&& visit) {
    visit(1, "size", self.size);
    visit(2, "time", self.time);
    visit(3, "bytes", self.bytes);
  }
};

std::string parts_prefix(std::string_view key) {
  return std::string{kParcelRecords}.append(key).append(1, '\0');
}

// A part waits for the rest. A whole one stays a little too, since its confirmation may be lost.
Instant expiry_of(const Parcel& parcel) {
  const bool done = parcel.bytes.size() == parcel.size && !parcel.awaited;
  return parcel.used + (done ? kKeepWhole : kKeepPart);
}

}  // namespace

ParcelShelf::ParcelShelf(Loop& loop, Journal& journal) : loop_{loop}, journal_{journal} {
  recall();
}

// What follows a part that is missing is of no use.
void ParcelShelf::recall() {
  Names useless;
  const auto discard = [&](std::string_view record) { useless.emplace_back(record); };
  const auto take = [&](std::string_view record, std::string_view value) {
    const auto part = binary::decode<StoredPart>(value);
    auto key = record.substr(kParcelRecords.size());
    key.remove_suffix(1 + sizeof(std::uint64_t));
    auto& parcel = *open(std::string{key}, part.size);
    if (number_of(record) != parcel.stored) {
      discard(record);
      return true;
    }
    bytes_ += part.bytes.size();
    parcel.stored = parcel.bytes.append(part.bytes).size();
    parcel.begun = loop_.now() - kSlowParcel;
    parcel.used = loop_.now() - Millis{std::max<std::int64_t>(loop_.wall_millis() - part.time, 0)};
    parcel.awaited = true;
    return true;
  };
  journal_.scan_intact(starting_with(std::string{kParcelRecords}), take, discard);
  for (auto& record : useless) journal_.erase(std::move(record));
}

ParcelPtr ParcelShelf::open(std::string key, std::size_t size) {
  if (const auto known = by_key_.find(key); known != by_key_.end()) {
    parcels_.splice(parcels_.end(), parcels_, known->second);
    return parcels_.back();
  }
  auto parcel = std::make_shared<Parcel>(Parcel{std::move(key), size, loop_.now()});
  sweep_timer_.by(loop_.now() + kSweepPeriod);
  by_key_[parcel->key] = parcels_.insert(parcels_.end(), parcel);
  trim();
  return parcel;
}

bool ParcelShelf::has(const Parcel& parcel) const {
  const auto known = by_key_.find(parcel.key);
  return known != by_key_.end() && known->second->get() == &parcel;
}

bool ParcelShelf::is_slow(const Parcel& parcel) const {
  return loop_.now() - parcel.begun >= kSlowParcel;
}

void ParcelShelf::append(Parcel& parcel, std::string_view bytes) {
  parcel.bytes.append(bytes);
  parcel.used = loop_.now();
  if (!has(parcel)) return;
  bytes_ += bytes.size();
  if (loop_.now() - parcel.stored_at >= kSlowParcel) store(parcel);
  trim();
}

void ParcelShelf::store(Parcel& parcel) {
  parcel.stored_at = loop_.now();
  if (journal_.check_free_space()) return;
  while (parcel.stored < parcel.bytes.size()) {
    const StoredPart part{parcel.size, loop_.wall_millis(),
                          parcel.bytes.substr(parcel.stored, kPartBytes)};
    journal_.put(numbered(parts_prefix(parcel.key), parcel.stored), binary::encode(part));
    parcel.stored += part.bytes.size();
  }
}

void ParcelShelf::close(Parcel& parcel) {
  if (parcel.bytes.size() < parcel.size) return;
  if (!is_slow(parcel)) return forget(parcel);
  parcel.used = loop_.now();
  if (has(parcel)) store(parcel);
}

void ParcelShelf::sweep() {
  for (auto next = parcels_.begin(); next != parcels_.end();) {
    const auto& parcel = *next++;
    if (expiry_of(*parcel) <= loop_.now() && parcel.use_count() == 1) forget(*parcel);
  }
  if (!parcels_.empty()) sweep_timer_.after(kSweepPeriod);
}

void ParcelShelf::forget(const Parcel& parcel) {
  if (!has(parcel)) return;
  bytes_ -= parcel.bytes.size();
  if (parcel.stored > 0) journal_.clear(starting_with(parts_prefix(parcel.key)));
  parcels_.erase(by_key_.extract(parcel.key).mapped());
}

void ParcelShelf::trim() {
  while (bytes_ > kShelfBytes || parcels_.size() > kShelfParcels) forget(*parcels_.front());
}

}  // namespace blaster
