blaster_library(blaster_etcd LINKS blaster_gateway Boost::json)
