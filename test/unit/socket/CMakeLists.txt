blaster_test(socket_test LINKS blaster_socket)
