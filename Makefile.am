ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include config.h -I$(srcdir) -I$(srcdir)/include \
	$(HWLOC_CFLAGS) $(JANSSON_CFLAGS) $(SQLITE_CFLAGS) $(PROTOBUF_C_CFLAGS) $(KERNEL_CFLAGS) $(CMOCKA_CFLAGS) \
	$(ZLIB_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -Wall -Wextra -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla $(CHECK_CFLAGS)
# Compile each file once: the static library takes the shared one's objects.
AM_LIBTOOLFLAGS = --tag=disable-static

# Tests link this archive, so that they can reach what the installed library hides.
noinst_LTLIBRARIES = libcore.la
libcore_la_SOURCES =
libcore_la_LIBADD = $(HWLOC_LIBS) $(JANSSON_LIBS) $(SQLITE_LIBS) $(PROTOBUF_C_LIBS) $(KERNEL_LIBS)

# Objects rather than the archive, whose symbols --exclude-libs would hide too.
lib_LTLIBRARIES = libipusim.la
libipusim_la_SOURCES =
libipusim_la_LIBADD = $(libcore_la_OBJECTS) $(libcore_la_LIBADD)
libipusim_la_DEPENDENCIES = libcore.la
libipusim_la_LIBTOOLFLAGS =
libipusim_la_LDFLAGS = -version-info 0:0:0 $(EXPORT_LDFLAGS)

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = ipusim.pc

LDADD = libcore.la $(CMOCKA_LIBS)

# The command, tools/ipusim, links libcore.la too: that makes it one relocatable file.
bin_PROGRAMS =
check_PROGRAMS =
pkginclude_HEADERS =
noinst_HEADERS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE MANIFEST.in README.md docs pyproject.toml python scripts setup.py tests/python tests/vendor
TESTS = $(check_PROGRAMS)

AM_DISTCHECK_CONFIGURE_FLAGS = --enable-werror

# What Python leaves in the folders that are distributed whole.
dist-hook:
	chmod -R u+w $(distdir)
	find $(distdir) \( -name __pycache__ -o -name '*.egg-info' \) -prune -exec rm -r {} +
	rm -f $(distdir)/python/ipusim/_ffi.py $(distdir)/python/ipusim/libipusim.*

# For clang-tidy.
.PHONY: print-cflags
print-cflags:
	@echo $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS)

include base/local.mk
include engine/alias/local.mk
include engine/autodiff/local.mk
include engine/bridge/local.mk
include engine/device/local.mk
include engine/fit/local.mk
include engine/ir/local.mk
include engine/lower/local.mk
include engine/onnx/local.mk
include engine/ops/local.mk
include engine/passes/local.mk
include engine/profile/local.mk
include engine/schedule/local.mk
include examples/local.mk
include include/ipusim/local.mk
include sim/kernels/local.mk
include sim/local.mk
include tests/autodiff/local.mk
include tests/base/local.mk
include tests/build/local.mk
include tests/device/local.mk
include tests/engine/local.mk
include tests/fuzz/local.mk
include tests/kernels/local.mk
include tests/onnx/local.mk
include tests/schedule/local.mk
include tests/sim/local.mk
include tests/support/local.mk
include tools/local.mk
