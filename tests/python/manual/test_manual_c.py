"""The manual's C compiles and runs. A fragment gets its surroundings from here."""

import subprocess

import pytest
from manual_support import ROOT, blocks_in

from ipusim import _library

BLOCKS = {block.name: block.text for block in blocks_in("c")}
START = """
#include <assert.h>
#include <ipusim/gradient.h>
#include <ipusim/machine.h>
#include <ipusim/session.h>
#include <stdio.h>
#define check(call) assert(!(call))
"""
MODULE = """
int main(void) {
    ipu_module *module;
    check(ipu_module_create_editable(&module));
    ipu_graph *graph = ipu_module_main(module);
"""
VERTEX, _, STEPS = BLOCKS["machine"].partition("/* Checks")

PROGRAMS = {
    "c-api": (BLOCKS["c-api"], "9"),
    "c-api-2": (
        f"""{START}{MODULE}
        ipu_remote_buffer *weights = ipu_module_add_remote_buffer(module, "weights", 4, IPU_INT32, 0, NULL);
        ipu_value *entry = ipu_constant(graph, IPU_INT32, 0, NULL, &(int32_t){{3}});
        ipu_host_store(graph, "y", ipu_remote_load(graph, weights, entry));
        ipu_options *options;
        ipu_session *session;
        int32_t mapped[] = {{5, 7}}, y[4];
        size_t file_bytes = sizeof mapped;
        check(ipu_options_create(&options));
        check(ipu_options_set(options, "replicas", "4"));
        check(ipu_session_create(module, options, &session));
        check(ipu_session_bind_stream(session, "y", true, y, 4));
        {BLOCKS["c-api-2"]}
        printf("%d %d %d %d", y[0], y[1], y[2], y[3]); }}""",
        "5 5 7 7",
    ),
    "gradients": (
        f"""{START}{MODULE}
        ipu_graph *forward = ipu_module_add_graph(module, "forward");
        ipu_value *w = ipu_graph_add_parameter(forward, IPU_FLOAT32, 1, (int64_t[]){{6}});
        ipu_value *y = ipu_apply(forward, "exp", 1, &w, 0, NULL);
        ipu_graph_add_result(forward, y);
        {BLOCKS["gradients"]}
        printf("%d", (int)ipu_value_dims(ipu_graph_result(backward, 0))[0]); }}""",
        "6",
    ),
    "machine": (
        f"""{START}{VERTEX}
        static float input[100000] = {{[100] = 6}}, output[100000];
        int main(void) {{ /* Checks{STEPS}
        printf("%g %d", output[99], cycles > 150); }}""",
        "2 1",
    ),
    "ops": (
        f"""{START}{MODULE}
        ipu_value *x = ipu_host_load(graph, "x", IPU_FLOAT32, 3, (int64_t[]){{2, 3, 4}});
        ipu_value *scale = ipu_host_load(graph, "scale", IPU_FLOAT32, 2, (int64_t[]){{3, 4}}), *bias = scale;
        {BLOCKS["ops"]}
        printf("%d", ipu_value_rank(y)); }}""",
        "3",
    ),
}


def test_every_block_has_a_test():
    assert set(BLOCKS) == {*PROGRAMS, "custom-ops"}  # test_stand_ins.py runs that


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_runs(name, tmp_path):
    source, expected = PROGRAMS[name]
    (tmp_path / "example.c").write_text(source)
    for soname in ("libipusim.so.0", "libipusim.0.dylib"):
        (tmp_path / soname).symlink_to(_library.PATH)
    flags = ["-Wall", "-Werror", "-Wno-unused-variable", f"-I{ROOT}/include", f"-Wl,-rpath,{tmp_path}"]
    subprocess.run(["cc", *flags, "example.c", _library.PATH, "-o", "example"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "example"], text=True).strip() == expected
