#pragma once

#include <list>
#include <map>

#include "broker/base/journal.hpp"

namespace blaster {

// What has arrived of some bytes that cross a link in pieces; see pieces.hpp.
struct Parcel {
  std::string key;  // The same key means the same peer and the same bytes.
  std::size_t size = 0;
  Instant begun;
  Instant used = begun;
  std::string bytes;
  std::size_t stored = 0;  // How many of them are on disk.
  Instant stored_at = begun;
  bool awaited = false;  // It is a write that the master has yet to confirm, and may come again.
};
using ParcelPtr = std::shared_ptr<Parcel>;

// A node's parcels, which outlast its links. Those that are slow to come go to disk too, and so
// outlast the node's run. They are a cache: one that is damaged or finds no space is sent again.
//
// Past a bound, those that were started longest ago are let go. A transfer that is under way holds
// its own, so that costs only the chance to resume.
class ParcelShelf {
 public:
  ParcelShelf(Loop& loop, Journal& journal);

  ParcelPtr open(std::string key, std::size_t size);
  void append(Parcel& parcel, std::string_view bytes);
  void close(Parcel& parcel);
  bool is_slow(const Parcel& parcel) const;

 private:
  void recall();
  void store(Parcel& parcel);
  void forget(const Parcel& parcel);
  void sweep();
  bool has(const Parcel& parcel) const;
  void trim();

  Loop& loop_;
  Journal& journal_;
  std::list<ParcelPtr> parcels_;  // Oldest first.
  std::map<std::string_view, std::list<ParcelPtr>::iterator> by_key_;
  std::size_t bytes_ = 0;
  Timer sweep_timer_{loop_, [this] { sweep(); }};
};

}  // namespace blaster
