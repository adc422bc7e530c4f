libcore_la_SOURCES += %reldir%/compile.h
