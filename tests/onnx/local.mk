noinst_HEADERS += %reldir%/builder.h
check_PROGRAMS += %reldir%/test_apply
check_PROGRAMS += %reldir%/test_files
check_PROGRAMS += %reldir%/test_forward
check_PROGRAMS += %reldir%/test_inputs
check_PROGRAMS += %reldir%/test_random_nodes
