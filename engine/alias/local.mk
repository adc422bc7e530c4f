libcore_la_SOURCES += %reldir%/alias.h
