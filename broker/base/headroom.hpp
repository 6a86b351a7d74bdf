#pragma once

#include <initializer_list>
#include <string_view>

#include "broker/base/disk.hpp"
#include "broker/base/loop.hpp"
#include "broker/base/string_map.hpp"
#include "client/wire/error.hpp"

namespace blaster {

// What a request would add to something that all users share.
struct Demand {
  std::string_view setting;  // Of the limit.
  std::uint64_t limit = 0;
  std::uint64_t used = 0;
  std::uint64_t adds = 0;

  bool unrationed() const { return used + adds <= limit - limit / 4; }
  static Demand on(const Disk& disk, std::uint64_t bytes) {
    return {"store/maxBytes", disk.capacity_bytes(), disk.size_bytes(), bytes};
  }
};

// Keeps a user who has a quota from filling a store and so getting all others refused. The last
// quarter of each limit is rationed: such a user may take only a small part of it in a day.
//
// That needs no record of who owns what, and costs nothing while there is room.
class Headroom {
 public:
  explicit Headroom(Loop& loop) : loop_{loop} {}

  // `full` if the user has had its ration. Otherwise the demands count as met.
  Fault take(const std::string& user, std::initializer_list<Demand> demands);

 private:
  void sweep();

  Loop& loop_;
  StringMap<Instant> paid_at_;  // When each user's ration will be whole again.
  Timer sweep_timer_{loop_, [this] { sweep(); }};
};

}  // namespace blaster
