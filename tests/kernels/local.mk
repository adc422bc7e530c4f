noinst_HEADERS += %reldir%/harness.h
check_PROGRAMS += %reldir%/test_gather
check_PROGRAMS += %reldir%/test_map
check_PROGRAMS += %reldir%/test_numbers
check_PROGRAMS += %reldir%/test_opcodes
check_PROGRAMS += %reldir%/test_pool
check_PROGRAMS += %reldir%/test_product
