check_PROGRAMS += %reldir%/heat_stencil
examples_heat_stencil_LDADD = libipusim.la
