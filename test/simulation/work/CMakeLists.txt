blaster_test(work_simulation LINKS blaster_sim)
