blaster_library(blaster_domain LINKS blaster_log OpenSSL::Crypto absl::strings absl::time)
