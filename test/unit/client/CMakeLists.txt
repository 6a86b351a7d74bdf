blaster_test(client_test LINKS blaster_client)
