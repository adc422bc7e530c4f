dnl The compiler for engine/onnx/onnx.proto. Newer releases of protobuf-c have only a plugin for protoc.
AC_ARG_VAR([PROTOC_C], [the protobuf-c compiler])
AC_CHECK_PROGS([PROTOC_C], [protoc-c protoc])
AS_IF([test "$PROTOC_C" = protoc && ! command -v protoc-gen-c >/dev/null], [PROTOC_C=])
AS_IF([test -z "$PROTOC_C"], [IPU_MISSING([protoc-c], [protobuf-c-compiler], [protobuf-c libprotobuf])])
