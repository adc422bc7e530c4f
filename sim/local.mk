libcore_la_SOURCES += %reldir%/buffer.h
libcore_la_SOURCES += %reldir%/layout.h
libcore_la_SOURCES += %reldir%/machine.h
libcore_la_SOURCES += %reldir%/program.h
libcore_la_SOURCES += %reldir%/route.h
libcore_la_SOURCES += %reldir%/target.h
libcore_la_SOURCES += %reldir%/vertex.h
