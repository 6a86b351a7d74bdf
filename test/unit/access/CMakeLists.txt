blaster_test(access_test LINKS blaster_access)
