libcore_la_SOURCES += %reldir%/cut.c
libcore_la_SOURCES += %reldir%/cut.h
libcore_la_SOURCES += %reldir%/depthwise.c
libcore_la_SOURCES += %reldir%/expression.c
libcore_la_SOURCES += %reldir%/expression.h
libcore_la_SOURCES += %reldir%/float8.c
libcore_la_SOURCES += %reldir%/formula.c
libcore_la_SOURCES += %reldir%/formula.h
libcore_la_SOURCES += %reldir%/gemm.c
libcore_la_SOURCES += %reldir%/gemm.h
libcore_la_SOURCES += %reldir%/kernels.h
libcore_la_SOURCES += %reldir%/lookup.c
libcore_la_SOURCES += %reldir%/lookup.h
libcore_la_SOURCES += %reldir%/loops.c
libcore_la_SOURCES += %reldir%/loops.h
libcore_la_SOURCES += %reldir%/map.c
libcore_la_SOURCES += %reldir%/map.h
libcore_la_SOURCES += %reldir%/map_plan.c
libcore_la_SOURCES += %reldir%/map_positions.c
libcore_la_SOURCES += %reldir%/pool.c
libcore_la_SOURCES += %reldir%/product.c
libcore_la_SOURCES += %reldir%/product.h
libcore_la_SOURCES += %reldir%/sparse.c
libcore_la_SOURCES += %reldir%/sort.c
libcore_la_SOURCES += %reldir%/sort.h
libcore_la_SOURCES += %reldir%/survey.h
libcore_la_SOURCES += %reldir%/traps.c
libcore_la_SOURCES += %reldir%/traps.h
libcore_la_SOURCES += %reldir%/unpool.c
libcore_la_SOURCES += %reldir%/walk.c
libcore_la_SOURCES += %reldir%/walk.h

# The inner loops are compiled once for each instruction set, and loops.c picks among them at run time.
simd_sources =
simd_sources += %reldir%/simd/apply.h
simd_sources += %reldir%/simd/convert.c
simd_sources += %reldir%/simd/elementwise.c
simd_sources += %reldir%/simd/fold.c
simd_sources += %reldir%/simd/functions.h
simd_sources += %reldir%/simd/linear.c
simd_sources += %reldir%/simd/numbers.c
simd_sources += %reldir%/simd/table.c
simd_sources += %reldir%/simd/vector.h
simd_sources += %reldir%/simd/window.c
# Only the multiply-adds that the source asks for may be fused, or a loop's tail could differ from its body.
simd_cflags = $(AM_CFLAGS) -ffp-contract=off

noinst_LTLIBRARIES += libbaseline.la
libcore_la_LIBADD += libbaseline.la
libbaseline_la_SOURCES = $(simd_sources)
libbaseline_la_CFLAGS = $(simd_cflags)

if X86_64
noinst_LTLIBRARIES += libavx2.la libavx512.la
libcore_la_LIBADD += libavx2.la libavx512.la
libavx2_la_SOURCES = $(simd_sources)
libavx2_la_CFLAGS = $(simd_cflags) -DIPU_FOR_AVX2 -mavx2 -mf16c -mfma
libavx512_la_SOURCES = $(simd_sources)
libavx512_la_CFLAGS = $(simd_cflags) -DIPU_FOR_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c -mfma
endif
