TESTS += %reldir%/exports.sh
EXTRA_DIST += %reldir%/exports.sh
EXTRA_DIST += %reldir%/installed.sh
EXTRA_DIST += %reldir%/main_job.py

installcheck-local:
	CC='$(CC) $(CHECK_CFLAGS) $(LDFLAGS)' PKG_CONFIG='$(PKG_CONFIG)' $(SHELL) $(srcdir)/%reldir%/installed.sh \
		'$(srcdir)/examples/pipeline.c' '$(libdir)'
