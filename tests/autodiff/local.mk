autodiff_test_support = %reldir%/differences.c %reldir%/differences.h

check_PROGRAMS += %reldir%/test_op_gradients
%canon_reldir%_test_op_gradients_SOURCES = %reldir%/test_op_gradients.c %reldir%/op_cases.h $(autodiff_test_support)
check_PROGRAMS += %reldir%/test_backward_graphs
%canon_reldir%_test_backward_graphs_SOURCES = %reldir%/test_backward_graphs.c $(autodiff_test_support)
check_PROGRAMS += %reldir%/test_graph_gradients
%canon_reldir%_test_graph_gradients_SOURCES = %reldir%/test_graph_gradients.c $(autodiff_test_support)
