blaster_test(store_test LINKS blaster_store)
