libcore_la_SOURCES += %reldir%/executable.h
