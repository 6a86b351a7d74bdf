blaster_library(blaster_base LINKS blaster_config fmt::fmt absl::flat_hash_map PkgConfig::XXHash)
