# Only scripts/fuzz builds these, since they need Clang.
EXTRA_PROGRAMS = %reldir%/bridge %reldir%/npy %reldir%/onnx %reldir%/profile %reldir%/run %reldir%/target
EXTRA_DIST += %reldir%/exported.py
noinst_HEADERS += %reldir%/fuzz.h %reldir%/onnx_models.h
%canon_reldir%_bridge_LDFLAGS = -fsanitize=fuzzer -Wl,--wrap=posix_spawn,--wrap=kill,--wrap=send,--wrap=recv
%canon_reldir%_npy_LDFLAGS = -fsanitize=fuzzer
%canon_reldir%_npy_SOURCES = %reldir%/npy.c tools/messages.c tools/npy_header.c tools/npy_read.c \
	tools/npz_read.c tools/progress.c tools/shape.c
%canon_reldir%_npy_LDADD = libcore.la $(ZLIB_LIBS)
%canon_reldir%_onnx_LDFLAGS = -fsanitize=fuzzer
%canon_reldir%_onnx_SOURCES = %reldir%/onnx.c %reldir%/onnx_mutator.c
%canon_reldir%_profile_LDFLAGS = -fsanitize=fuzzer
%canon_reldir%_run_LDFLAGS = -fsanitize=fuzzer
%canon_reldir%_run_SOURCES = %reldir%/onnx_mutator.c %reldir%/run.c
%canon_reldir%_target_LDFLAGS = -fsanitize=fuzzer
