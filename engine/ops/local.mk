libcore_la_SOURCES += %reldir%/primitives.h
