libcore_la_SOURCES += %reldir%/database.c
libcore_la_SOURCES += %reldir%/json.c
libcore_la_SOURCES += %reldir%/profile.c
libcore_la_SOURCES += %reldir%/profile.h
libcore_la_SOURCES += %reldir%/report.h
libcore_la_SOURCES += %reldir%/store.c
libcore_la_SOURCES += %reldir%/summary.c
