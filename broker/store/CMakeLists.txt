blaster_library(blaster_store LINKS blaster_base SQLite::SQLite3 PkgConfig::XXHash Threads::Threads)
