"""Past a limit comes a quick refusal. Each command runs under caps on its memory and its processor time."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import parser

from command_support import save_network

HEADER = '<ir_version: 8, opset_import: ["": 17, "own": 1]>\n'


def capped(folder, arguments, status=1, memory_mib=1024):
    script = f"ulimit -v {memory_mib * 1024}; ulimit -t 10; exec ipusim {arguments} --threads 2"
    done = subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def save(folder, text):
    onnx.save(parser.parse_model(HEADER + text), folder / "m.onnx")


def relu(*dims):
    return f"g (float{list(dims)} x) => (y) {{ y = Relu(x) }}"


def nested_branches(depth):
    node = "y0 = Relu(x)"
    for level in range(depth):
        otherwise = f"else_branch = e () => (n{level}) {{ n{level} = Neg(x) }}"
        node = f"y{level + 1} = If(c) <then_branch = t () => (y{level}) {{ {node} }}, {otherwise}>"
    return f"g (float[2] x, bool c) => (y{depth}) {{ {node} }}"


def functions(bodies):
    start = '<domain: "own", opset_import: ["": 17, "own": 1]>'
    defined = (f"{start} f{number} (x) => (y) {{ {body} }}" for number, body in enumerate(bodies))
    return "g (float[2] x) => (y) { y = own.f0(x) }\n" + "\n".join(defined)


def bigrams(items, skips):
    settings = "min_gram_length = 2, max_gram_length = 2, ngram_counts = [0, 0], ngram_indexes = [0]"
    node = f'TfIdfVectorizer <{settings}, pool_int64s = [1, 2], mode = "TF", max_skip_count = {skips}> (x)'
    return f"g (int32[{items}] x) => (y) {{ y = {node} }}"


def crop(size):
    constants = f"float[2] roi = {{2, 3}}, int64[1] sizes = {{{size}}}"
    node = 'Resize <coordinate_transformation_mode = "tf_crop_and_resize"> (x, roi, , sizes)'
    return f"g (float[4] x) => (y) <{constants}> {{ y = {node} }}"


def costly_setting(side, use="y = Range(zero, n, one)"):
    nodes = f"e = EyeLike <dtype = 6> (x) n = ReduceSum <keepdims = 0> (e) {use}"
    return f"g (float[{side}, {side}] x, bool c) => (y) <int32 zero = {{0}}, int32 one = {{1}}> {{ {nodes} }}"


def resize(size):
    node = 'Resize <mode = "linear"> (x, , , sizes)'
    return f"g (float[4] x) => (y) <int64[1] sizes = {{{size}}}> {{ y = {node} }}"


def long_range(count):
    constants = f"int32 start = {{5}}, int32 end = {{{count + 5}}}, int32 one = {{1}}"
    return f"g (int32[1] x) => (y) <{constants}> {{ r = Range(start, end, one) y = Add(x, r) }}"


def doubling_calls(levels):
    return functions([*(f"t = own.f{i + 1}(x) y = own.f{i + 1}(t)" for i in range(levels)), "y = Relu(x)"])


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        (relu(*[1] * 9), "", "at most 8 axes"),
        (relu(2**20, 2**20 + 1), "", f"limit of {2**40} elements"),
        (relu(2**32, 2**32), "", f"limit of {2**40} elements"),
        (relu(2**63 - 1, 0, 4), "", f"limit of {2**40} elements"),
        (f"g (float[4] x) => (y) <int64[1] n = {{{2**62}}}> {{ y = Tile(x, n) }}", "", "Tile"),
        (f"g (float[4] x) => (y) <int64[2] n = {{{2**62}, {2**62}}}> {{ y = Pad(x, n) }}", "", "Pad"),
        (doubling_calls(40), "", f"more than {2**20} nodes"),
        (functions(["y = own.f0(x)"]), "", "recursive, or nested more than 64 deep"),
        (bigrams(65535, 65536), "", "'max_skip_count' times a row's length is over the limit"),
        (crop(2**31 - 1), "", "its crop is over the limit"),
        (costly_setting(65537), "", "computing it from constants is over the limit"),
        (resize(2**30), "", "along axis 0 are over the limit"),
        (relu(2), "--ipus 64 --replicas 32", "1024"),
    ],
    ids=range(13),
)
def test_a_model_over_a_limit(tmp_path, model, flags, message):
    save(tmp_path, model)
    assert message in capped(tmp_path, f"estimate m.onnx {flags}")


@pytest.mark.parametrize("flag", ["--ipus 1025", "--replicas 1025", "--tiles 16385", f"--iterations {2**64}"])
def test_an_option_over_a_limit(tmp_path, flag):
    save(tmp_path, relu(2))
    assert flag.split()[0][2:] in capped(tmp_path, f"estimate m.onnx {flag}", status=2)


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (relu(*[2] * 8), ""),
        (relu(2**20, 2**20), "--allow-oom"),
        (nested_branches(30), ""),
        (doubling_calls(10), ""),
        (bigrams(8, 2**63 - 1), ""),
        (costly_setting(4096), ""),
        (long_range(2**30), "--allow-oom"),
        (relu(2), "--replicas 1024 --iterations 1000000000"),
    ],
    ids=range(8),
)
def test_a_model_within_the_limits(tmp_path, model, flags):
    save(tmp_path, model)
    assert json.loads(capped(tmp_path, f"estimate m.onnx --json {flags}", status=0))["cycles"] > 0


def test_a_long_range_has_every_number(tmp_path):
    save(tmp_path, long_range(200_003))
    np.save(tmp_path / "x.npy", np.int32([-5]))
    capped(tmp_path, "run m.onnx --input x=x.npy --output y=y.npy", status=0)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.arange(200_003))


def test_a_branch_may_read_a_constant_that_is_too_costly_for_a_setting(tmp_path):
    branches = "then_branch = t () => (a) { a = Neg(e) }, else_branch = f () => (b) { b = Abs(e) }"
    save(tmp_path, costly_setting(65_536, f"y = If(c) <{branches}>"))
    assert json.loads(capped(tmp_path, "estimate m.onnx --json --allow-oom", status=0))["cycles"] > 0


def test_a_file_too_large_to_be_onnx(tmp_path):
    with (tmp_path / "m.onnx").open("wb") as file:
        file.truncate(2**31)
    assert "must be under 2 GiB" in capped(tmp_path, "estimate m.onnx", memory_mib=3072)


def test_a_job_too_big_for_the_host_can_still_be_estimated(tmp_path):
    save(tmp_path, "g (float[1] x) => (y) <int64[2] n = {32768, 32768}> { e = Expand(x, n) y = Relu(e) }")
    np.save(tmp_path / "x.npy", np.ones(1, np.float32))
    for device in ("sim", "cpu"):
        message = capped(tmp_path, f"run m.onnx --input x=x.npy --allow-oom --device {device}")
        needed = re.search(r"needs ([\d.]+) GiB of memory.* allows 1.0 GiB; 'ipusim estimate'", message)
        assert float(needed[1]) >= 4
    assert not json.loads(capped(tmp_path, "estimate m.onnx --json --allow-oom", status=0))["fits"]


def test_constants_too_big_to_compute(tmp_path):
    nodes = "e = Expand(one, n) c = CumSum(e, axis) s = ReduceMax(c) y = Add(x, s)"
    constants = "float[1] one = {1}, int64[2] n = {268435456, 8}, int64 axis = {1}"
    save(tmp_path, f"g (float[1] x) => (y) <{constants}> {{ {nodes} }}")
    assert re.search(r"follows from constants, .* GiB", capped(tmp_path, "estimate m.onnx"))


def test_a_deep_pipeline_on_the_most_ipus(tmp_path):
    save_network(tmp_path / "m.onnx", (48,) * 51)
    flags = "--shape x=4x48 --ipus 1024 --iterations 2048 --tiles 16 --json"
    assert json.loads(capped(tmp_path, f"estimate m.onnx {flags}", 0, 512))["pipeline_stages"] >= 50
