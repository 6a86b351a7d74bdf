blaster_library(blaster_mqtt LINKS blaster_net)
