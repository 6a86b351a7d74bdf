blaster_test(mqtt_test LINKS blaster_mqtt)
