import subprocess
import sys

import pytest

import check_layers


def write(root, path, text=""):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text(text)


def violations(root, source, include):
    write(root, "engine/ir/ir.h")
    write(root, "tools/flags.h")
    write(root, source, f"#include <stdio.h>\n#include {include}\n")
    return list(check_layers.violations(root))


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("base/a.c", '"sim/target.h"'),
        ("sim/kernels/a.h", '"engine/ir/ir.h"'),
        ("sim/a.c", "<engine/ir/ir.h>"),
        ("sim/a.c", '"../engine/ir/ir.h"'),
        ("sim/a.c", "<ipusim/graph.h>"),
        ("sim/a.c", '"tests/support/check.h"'),
        ("engine/lower/a.c", '"engine/passes/compile.h"'),
        ("engine/onnx/a.c", '"tools/flags.h"'),
        ("tools/a.c", '"base/status.h"'),
        ("examples/a.c", '"sim/machine.h"'),
        ("examples/a.c", '"tools/flags.h"'),
        ("include/ipusim/graph.h", '"base/status.h"'),
    ],
)
def test_a_violation_is_caught_at_its_line(tmp_path, source, include):
    (message,) = violations(tmp_path, source, include)
    assert message.startswith(f"{source}:2: ")


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("sim/kernels/a.c", '"sim/layout.h"'),
        ("sim/a.c", "<ipusim/machine.h>"),
        ("engine/onnx/a.c", '"base/status.h"'),
        ("engine/ir/a.c", '"ir.h"'),
        ("tools/a.c", '"tools/flags.h"'),
        ("tools/a.c", "<ipusim/onnx.h>"),
        ("tests/sim/a.c", '"engine/ir/ir.h"'),
    ],
)
def test_including_downwards_is_allowed(tmp_path, source, include):
    assert violations(tmp_path, source, include) == []


@pytest.mark.parametrize("source", ["engine/new/a.c", "include/ipusim/new.h"])
def test_a_file_outside_the_layers_fails_the_script(tmp_path, source):
    write(tmp_path, source)
    result = subprocess.run([sys.executable, check_layers.__file__, tmp_path], capture_output=True, text=True)
    assert result.returncode == 1
    assert f"{source}: is in no layer" in result.stderr
