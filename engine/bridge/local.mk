libcore_la_SOURCES += %reldir%/bytes.c
libcore_la_SOURCES += %reldir%/bytes.h
libcore_la_SOURCES += %reldir%/onnx_writer.c
libcore_la_SOURCES += %reldir%/package.c
libcore_la_SOURCES += %reldir%/package.h
libcore_la_SOURCES += %reldir%/prepare.c
libcore_la_SOURCES += %reldir%/process.c
libcore_la_SOURCES += %reldir%/process.h
libcore_la_SOURCES += %reldir%/simplify.c
libcore_la_SOURCES += %reldir%/translate.c
libcore_la_SOURCES += %reldir%/translate_arithmetic.c
libcore_la_SOURCES += %reldir%/translate_ops.c
libcore_la_SOURCES += %reldir%/translate_program.c
libcore_la_SOURCES += %reldir%/translator.c
libcore_la_SOURCES += %reldir%/translator.h

bridge_modules =
bridge_modules += %reldir%/python/bridge_explicit.py
bridge_modules += %reldir%/python/bridge_main.py
bridge_modules += %reldir%/python/bridge_onnx.py
bridge_modules += %reldir%/python/bridge_ops.py
bridge_modules += %reldir%/python/bridge_protocol.py
bridge_modules += %reldir%/python/bridge_replay.py
EXTRA_DIST += $(bridge_modules)
BUILT_SOURCES += %reldir%/modules.inc
CLEANFILES += %reldir%/modules.inc

%reldir%/modules.inc: $(bridge_modules)
	$(AM_V_GEN)$(MKDIR_P) %reldir% && for file in $(bridge_modules); do \
	    echo "{\"`basename $$file .py`\"," && \
	    $(SED) -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $(srcdir)/$$file && echo '},' || exit 1; \
	done > $@.tmp && mv $@.tmp $@
