check_PROGRAMS += %reldir%/test_phases
noinst_HEADERS += %reldir%/optimizers.h
noinst_HEADERS += %reldir%/comparing.h
noinst_HEADERS += %reldir%/random_model.h
noinst_HEADERS += %reldir%/training.h
check_PROGRAMS += %reldir%/test_schedules
check_PROGRAMS += %reldir%/test_batch_slices
check_PROGRAMS += %reldir%/test_recompute
check_PROGRAMS += %reldir%/test_serial_matmul
check_PROGRAMS += %reldir%/test_refusals
check_PROGRAMS += %reldir%/test_models
if HAVE_LINKER_WRAP
check_PROGRAMS += %reldir%/test_allocation_failures
%canon_reldir%_test_allocation_failures_LDFLAGS = \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=realloc,--wrap=free,--wrap=mmap,--wrap=munmap \
	-Wl,--wrap=pthread_create,--wrap=ipu_arena_alloc,--wrap=ipu_arena_copy,--wrap=ipu_arena_string,--wrap=ipu_arena_grow
check_PROGRAMS += %reldir%/test_fit_memory
%canon_reldir%_test_fit_memory_LDFLAGS = -Wl,--wrap=calloc
endif
