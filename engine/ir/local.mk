libcore_la_SOURCES += %reldir%/ir.h
libcore_la_SOURCES += %reldir%/op.h
