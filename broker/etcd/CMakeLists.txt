blaster_library(blaster_etcd LINKS blaster_net Boost::json)
