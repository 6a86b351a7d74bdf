blaster_test(work_test LINKS blaster_domain)
