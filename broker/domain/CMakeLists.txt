blaster_library(blaster_domain
  LINKS blaster_config absl::btree absl::flat_hash_map absl::flat_hash_set fmt::fmt
    OpenSSL::Crypto)
