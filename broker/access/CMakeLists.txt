blaster_library(blaster_access
  LINKS blaster_base PkgConfig::Cjose PkgConfig::Crypt PkgConfig::RE2 OpenSSL::Crypto Boost::json
        absl::strings fmt::fmt)
