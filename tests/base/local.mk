check_PROGRAMS += %reldir%/test_arena
check_PROGRAMS += %reldir%/test_dtype
check_PROGRAMS += %reldir%/test_half
check_PROGRAMS += %reldir%/test_status
check_PROGRAMS += %reldir%/test_text
