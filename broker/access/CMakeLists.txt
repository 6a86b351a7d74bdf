blaster_library(blaster_access LINKS blaster_config PkgConfig::Crypt PkgConfig::RE2 OpenSSL::Crypto fmt::fmt)
