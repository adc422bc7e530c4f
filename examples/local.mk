check_PROGRAMS += %reldir%/heat_stencil
examples_heat_stencil_LDADD = libipusim.la

check_PROGRAMS += %reldir%/pipeline
examples_pipeline_LDADD = libipusim.la

EXTRA_DIST += %reldir%/gpt
EXTRA_DIST += %reldir%/bert
EXTRA_DIST += %reldir%/poptorch
