blaster_test(wire_test LINKS blaster_wire)
