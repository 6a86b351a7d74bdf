#pragma once

// Nothing can be written where a page of the file is broken, so such a store is copied to a new
// one.
//
// What a page held is unknown, and the core must not take it for never written. So the copy has a
// damaged record in the place of each hole, and a new identity, as a restored store has.

#include "broker/store/data_dir.hpp"
#include "broker/store/sqlite_disk.hpp"

namespace blaster::store {

// Replaces the database, which nothing may have open, by all that can be read of it, and keeps the
// old file beside it. Throws, having replaced nothing, if that cannot be done.
void salvage(DataDir& directory, const StoreSettings& settings);

}  // namespace blaster::store
