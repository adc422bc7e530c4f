libcore_la_SOURCES += %reldir%/body.c
libcore_la_SOURCES += %reldir%/body.h
libcore_la_SOURCES += %reldir%/convert.h
libcore_la_SOURCES += %reldir%/convert_attention.c
libcore_la_SOURCES += %reldir%/convert_batch_norm.c
libcore_la_SOURCES += %reldir%/convert_class_losses.c
libcore_la_SOURCES += %reldir%/convert_constants.c
libcore_la_SOURCES += %reldir%/convert_control.c
libcore_la_SOURCES += %reldir%/convert_ctc.c
libcore_la_SOURCES += %reldir%/convert_custom.c
libcore_la_SOURCES += %reldir%/convert_einsum.c
libcore_la_SOURCES += %reldir%/convert_elementwise.c
libcore_la_SOURCES += %reldir%/convert_graphcore_indexing.c
libcore_la_SOURCES += %reldir%/convert_graphcore_math.c
libcore_la_SOURCES += %reldir%/convert_graphcore_program.c
libcore_la_SOURCES += %reldir%/convert_indexing.c
libcore_la_SOURCES += %reldir%/convert_loops.c
libcore_la_SOURCES += %reldir%/convert_losses.c
libcore_la_SOURCES += %reldir%/convert_ngrams.c
libcore_la_SOURCES += %reldir%/convert_norms.c
libcore_la_SOURCES += %reldir%/convert_packed.c
libcore_la_SOURCES += %reldir%/convert_packing.c
libcore_la_SOURCES += %reldir%/convert_products.c
libcore_la_SOURCES += %reldir%/convert_quantized.c
libcore_la_SOURCES += %reldir%/convert_random.c
libcore_la_SOURCES += %reldir%/convert_recurrent.c
libcore_la_SOURCES += %reldir%/convert_reductions.c
libcore_la_SOURCES += %reldir%/convert_resize.c
libcore_la_SOURCES += %reldir%/convert_sampling.c
libcore_la_SOURCES += %reldir%/convert_scatters.c
libcore_la_SOURCES += %reldir%/convert_shapes.c
libcore_la_SOURCES += %reldir%/convert_signals.c
libcore_la_SOURCES += %reldir%/convert_stateful.c
libcore_la_SOURCES += %reldir%/convert_windows.c
libcore_la_SOURCES += %reldir%/dependence.c
libcore_la_SOURCES += %reldir%/draft.c
libcore_la_SOURCES += %reldir%/file.c
libcore_la_SOURCES += %reldir%/hints.c
libcore_la_SOURCES += %reldir%/import.c
libcore_la_SOURCES += %reldir%/inputs.c
libcore_la_SOURCES += %reldir%/model.c
libcore_la_SOURCES += %reldir%/model.h
libcore_la_SOURCES += %reldir%/names.h
libcore_la_SOURCES += %reldir%/node.c
libcore_la_SOURCES += %reldir%/operands.c
libcore_la_SOURCES += %reldir%/order.c
libcore_la_SOURCES += %reldir%/popart_rules.c
libcore_la_SOURCES += %reldir%/portability.c
libcore_la_SOURCES += %reldir%/scope.c
libcore_la_SOURCES += %reldir%/scope.h
libcore_la_SOURCES += %reldir%/survey.c
libcore_la_SOURCES += %reldir%/tensor.c
libcore_la_SOURCES += %reldir%/weights.c
libcore_la_SOURCES += %reldir%/windows.c
libcore_la_SOURCES += %reldir%/windows.h
libcore_la_SOURCES += %reldir%/wire.c

onnx_generated = %reldir%/onnx.pb-c.c %reldir%/onnx.pb-c.h
nodist_libcore_la_SOURCES = $(onnx_generated)
BUILT_SOURCES += $(onnx_generated)
CLEANFILES += $(onnx_generated)
EXTRA_DIST += %reldir%/onnx.proto

%reldir%/onnx.pb-c.c: %reldir%/onnx.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $(srcdir)/%reldir%/onnx.proto
%reldir%/onnx.pb-c.h: %reldir%/onnx.pb-c.c
	@test -f $@ || { rm -f %reldir%/onnx.pb-c.c && $(MAKE) $(AM_MAKEFLAGS) %reldir%/onnx.pb-c.c; }
