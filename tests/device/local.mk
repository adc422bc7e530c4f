check_PROGRAMS += %reldir%/test_bounds
%canon_reldir%_test_bounds_SOURCES = %reldir%/fixture.c %reldir%/test_bounds.c

check_PROGRAMS += %reldir%/test_bridge
%canon_reldir%_test_bridge_SOURCES = %reldir%/fixture.c %reldir%/test_bridge.c

check_PROGRAMS += %reldir%/test_conformance
%canon_reldir%_test_conformance_SOURCES =
%canon_reldir%_test_conformance_SOURCES += %reldir%/conformance.h
%canon_reldir%_test_conformance_SOURCES += %reldir%/conformance_borrowing.c
%canon_reldir%_test_conformance_SOURCES += %reldir%/conformance_control.c
%canon_reldir%_test_conformance_SOURCES += %reldir%/conformance_errors.c
%canon_reldir%_test_conformance_SOURCES += %reldir%/conformance_ops.c
%canon_reldir%_test_conformance_SOURCES += %reldir%/conformance_placement.c
%canon_reldir%_test_conformance_SOURCES += %reldir%/conformance_replicas.c
%canon_reldir%_test_conformance_SOURCES += %reldir%/conformance_state.c
%canon_reldir%_test_conformance_SOURCES += %reldir%/conformance_streams.c
%canon_reldir%_test_conformance_SOURCES += %reldir%/fixture.c
%canon_reldir%_test_conformance_SOURCES += %reldir%/fixture.h
%canon_reldir%_test_conformance_SOURCES += %reldir%/test_conformance.c

check_PROGRAMS += %reldir%/test_options
%canon_reldir%_test_options_SOURCES = %reldir%/fixture.c %reldir%/test_options.c

check_PROGRAMS += %reldir%/test_profile
%canon_reldir%_test_profile_SOURCES = %reldir%/fixture.c %reldir%/test_profile.c

check_PROGRAMS += %reldir%/test_stand_ins
%canon_reldir%_test_stand_ins_SOURCES = %reldir%/fixture.c %reldir%/test_stand_ins.c

if HAVE_LINKER_WRAP
check_PROGRAMS += %reldir%/test_stand_in_memory
%canon_reldir%_test_stand_in_memory_LDFLAGS = -Wl,--wrap=calloc
endif
