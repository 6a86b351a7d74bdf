blaster_library(blaster_access LINKS blaster_base PkgConfig::Crypt PkgConfig::RE2 OpenSSL::Crypto fmt::fmt)
