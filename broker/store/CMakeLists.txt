blaster_library(blaster_store LINKS blaster_domain SQLite::SQLite3 PkgConfig::XXHash Threads::Threads)
