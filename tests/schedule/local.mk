noinst_HEADERS += %reldir%/optimizers.h
noinst_HEADERS += %reldir%/training.h
check_PROGRAMS += %reldir%/test_schedules
