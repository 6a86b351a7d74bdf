blaster_library(blaster_base LINKS blaster_config fmt::fmt absl::any_invocable
  absl::flat_hash_map absl::inlined_vector PkgConfig::XXHash)
