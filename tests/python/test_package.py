"""What is installed: the public names, the command, and a binding that agrees with the C compiler."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import cffi
import pytest

import generate_binding
import ipusim
from ipusim import _library

INCLUDE = Path(__file__).parents[2] / "include"


def test_the_public_names_are_few():
    assert ipusim.onnx_backend.__name__ == "ipusim.onnx_backend"
    assert {name for name in dir(ipusim) if name[0].isalpha()} == {
        "DoesNotFitError",
        "Error",
        "NotModelledWarning",
        "OverBudgetError",
        "onnx_backend",
        "stand_in",
    }
    with pytest.raises(AttributeError, match="no attribute 'backend'"):
        _ = ipusim.backend


def test_importing_the_package_does_not_import_onnx():
    code = "import sys, ipusim; print('onnx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_only_reading_a_profile_needs_pythons_sqlite():
    code = "import sys; sys.modules['_sqlite3'] = None; import ipusim.onnx_backend, popart, popxl_addons"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_command_runs_from_any_folder_with_no_environment(tmp_path):
    moved = shutil.copy(shutil.which("ipusim"), tmp_path)
    assert ipusim.__version__ in subprocess.check_output([moved, "--version"], env={}, text=True)


def layout(ffi, name):
    try:
        size = ffi.sizeof(name)
    except ffi.error:
        return "opaque"  # asking for its fields would abort cffi
    return size, [(key, field.offset, field.type.cname) for key, field in ffi.typeof(name).fields]


def test_the_binding_agrees_with_the_c_compiler(tmp_path):
    """cffi's API mode compiles the real headers, and fails on a layout or a constant that differs."""
    builder = cffi.FFI()
    builder.cdef(generate_binding.declarations(INCLUDE / "ipusim"))
    builder.set_source(
        "compiled",
        "".join(f"#include <ipusim/{header.name}>\n" for header in INCLUDE.glob("ipusim/*.h")),
        include_dirs=[str(INCLUDE)],
        extra_compile_args=["-O0", "-g0", "-Werror=incompatible-pointer-types", "-Werror=int-conversion"],
        extra_link_args=[str(_library.PATH)],
    )
    spec = importlib.util.spec_from_file_location("compiled", builder.compile(str(tmp_path)))
    compiled = importlib.util.module_from_spec(spec)

    assert dir(compiled.lib) == dir(_library.lib)
    for name in dir(compiled.lib):
        expected, actual = getattr(compiled.lib, name), getattr(_library.lib, name)
        if isinstance(expected, int):
            assert actual == expected
        else:
            assert _library.ffi.typeof(actual).cname == compiled.ffi.typeof(expected).cname
    typedefs, structs, _ = compiled.ffi.list_types()
    assert "ipu_attr" in structs
    for name in typedefs:
        kind = compiled.ffi.typeof(name).kind
        if kind in ("struct", "union"):
            assert layout(_library.ffi, name) == layout(compiled.ffi, name)
        elif kind == "enum":
            assert _library.ffi.sizeof(name) == compiled.ffi.sizeof(name)
