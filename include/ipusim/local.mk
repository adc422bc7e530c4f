pkginclude_HEADERS += %reldir%/dtype.h
pkginclude_HEADERS += %reldir%/graph.h
pkginclude_HEADERS += %reldir%/machine.h
pkginclude_HEADERS += %reldir%/onnx.h
pkginclude_HEADERS += %reldir%/session.h
pkginclude_HEADERS += %reldir%/status.h
pkginclude_HEADERS += %reldir%/target.h
