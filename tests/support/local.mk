noinst_HEADERS += %reldir%/check.h
