autodiff_test_support = %reldir%/differences.c %reldir%/differences.h

check_PROGRAMS += %reldir%/test_op_gradients
%canon_reldir%_test_op_gradients_SOURCES = %reldir%/test_op_gradients.c %reldir%/op_cases.h $(autodiff_test_support)
