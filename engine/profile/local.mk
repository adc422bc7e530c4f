libcore_la_SOURCES += %reldir%/budget.c
libcore_la_SOURCES += %reldir%/budget.h
libcore_la_SOURCES += %reldir%/database.c
libcore_la_SOURCES += %reldir%/diff.c
libcore_la_SOURCES += %reldir%/digest.c
libcore_la_SOURCES += %reldir%/find.c
libcore_la_SOURCES += %reldir%/html.c
libcore_la_SOURCES += %reldir%/index.c
libcore_la_SOURCES += %reldir%/json.c
libcore_la_SOURCES += %reldir%/page.c
libcore_la_SOURCES += %reldir%/profile.c
libcore_la_SOURCES += %reldir%/profile.h
libcore_la_SOURCES += %reldir%/publish.c
libcore_la_SOURCES += %reldir%/queries.c
libcore_la_SOURCES += %reldir%/report.h
libcore_la_SOURCES += %reldir%/saved.c
libcore_la_SOURCES += %reldir%/saved.h
libcore_la_SOURCES += %reldir%/store.c
libcore_la_SOURCES += %reldir%/summary.c
libcore_la_SOURCES += %reldir%/table_costs.c
libcore_la_SOURCES += %reldir%/table_liveness.c
libcore_la_SOURCES += %reldir%/table_memory.c
libcore_la_SOURCES += %reldir%/table_steps.c
libcore_la_SOURCES += %reldir%/table_timeline.c
libcore_la_SOURCES += %reldir%/tables.c
libcore_la_SOURCES += %reldir%/tables.h
libcore_la_SOURCES += %reldir%/trace.c
libcore_la_SOURCES += %reldir%/views.h
libcore_la_SOURCES += %reldir%/wording.c
libcore_la_SOURCES += %reldir%/wording.h

# The parts of the page become strings: page_css, page_html, and page_js, which has the scripts in this order.
page_parts = %reldir%/page/page.css %reldir%/page/page.html
page_parts += %reldir%/page/common.js
page_parts += %reldir%/page/chart.js
page_parts += %reldir%/page/costs.js
page_parts += %reldir%/page/memory.js
page_parts += %reldir%/page/timeline.js
page_parts += %reldir%/page/main.js
BUILT_SOURCES += %reldir%/page_parts.inc
CLEANFILES += %reldir%/page_parts.inc
EXTRA_DIST += $(page_parts)

%reldir%/page_parts.inc: $(page_parts)
	$(AM_V_GEN)$(MKDIR_P) %reldir% && for kind in css html js; do \
		echo "static const unsigned char page_$$kind[] = {"; \
		for part in $(page_parts); do \
			case $$part in *.$$kind) od -An -v -tu1 $(srcdir)/$$part | sed 's/[0-9][0-9]*/&,/g' ;; esac; \
		done; \
		echo '0};'; \
	done >$@.tmp && mv $@.tmp $@
