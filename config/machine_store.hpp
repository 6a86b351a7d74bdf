#pragma once

// The default store is named after the node, and the node by default after its machine. So that a
// renamed or cloned machine finds its data, a link beside the stores names the one that it last
// ran.

#include "config/config.hpp"

namespace blaster {

// Points `store_dir` at that store if there is none of the machine's present name, and adds a
// notice for that, or for a node that is about to start empty beside other stores.
void find_machine_store(Config& config);

// Call it once the store is open.
Fault remember_machine_store(const Config& config);

}  // namespace blaster
