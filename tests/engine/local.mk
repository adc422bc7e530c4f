noinst_HEADERS += %reldir%/harness.h
check_PROGRAMS += %reldir%/test_aliasing
check_PROGRAMS += %reldir%/test_control
check_PROGRAMS += %reldir%/test_lookup
check_PROGRAMS += %reldir%/test_lowering
check_PROGRAMS += %reldir%/test_passes
check_PROGRAMS += %reldir%/test_pipeline
check_PROGRAMS += %reldir%/test_primitives
