libcore_la_SOURCES += %reldir%/expression.h
libcore_la_SOURCES += %reldir%/kernels.h
