blaster_test(sessions_test LINKS blaster_core)
