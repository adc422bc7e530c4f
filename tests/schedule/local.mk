noinst_HEADERS += %reldir%/training.h
check_PROGRAMS += %reldir%/test_schedules
