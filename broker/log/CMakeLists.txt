blaster_library(blaster_log LINKS blaster_base absl::btree absl::flat_hash_map absl::flat_hash_set)
