"""Sound inputs for each fuzzer to start from. A function may leave files in the fuzzer's working folder."""

import io
import json
import re
import struct
import subprocess
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser
from onnx.backend.test.case.node import collect_testcases

ROOT = Path(__file__).resolve().parent.parent
LAYERS = """<ir_version: 8, opset_import: ["": 17]>
layers (float[2,2] x) => (float[2,2] y) <float[2,2] w = {1, 2, 3, 4}> {
    a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  y = Softmax(c)
}"""
CALLS = """<ir_version: 8, opset_import: ["": 17, "own": 1]>
calls (float[2,2] x, bool c) => (y) <int64 n = {3}> {
    y, rows = Loop(n, , x) <body = b (int64 i, bool go, float[2,2] v) => (again, next, row) {
        again = Identity(go)  next = own.f <along = 1> (v)
        row = If(c) <then_branch = t () => (p) { p = Relu(v) }, else_branch = e () => (q) { q = Neg(x) }>
    }>
}
<domain: "own", opset_import: ["": 17]> f <along> (x) => (y) { y = Softmax <axis: int = @along> (x) }"""


def with_constant_inputs(model: onnx.ModelProto, values: list[object]) -> onnx.ModelProto:
    """Short inputs, which often decide shapes, become initialisers that list their numbers one by one."""
    for declared, value in zip(model.graph.input, values, strict=False):
        if isinstance(value, np.ndarray | np.generic) and value.size <= 8 and value.dtype.kind in "bif":
            kind, array = helper.np_dtype_to_tensor_dtype(value.dtype), np.asarray(value)
            model.graph.initializer.append(
                helper.make_tensor(declared.name, kind, array.shape, array.ravel())
            )
    return model


def onnx_models(scratch: Path) -> Iterator[bytes]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        if case.model and case.data_sets and case.model.ByteSize() < 3000:
            yield with_constant_inputs(case.model, list(case.data_sets[0][0])).SerializeToString()
    yield parser.parse_model(CALLS).SerializeToString()
    model = parser.parse_model(LAYERS)
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.eye(2, dtype=np.float32), "w"))
    (scratch / "w.bin").unlink(missing_ok=True)
    onnx.save(model, scratch / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    yield (scratch / "m.onnx").read_bytes()


def with_zip64_records(archive: bytes) -> bytes:
    """As if it were over 4 GiB."""
    body, end = archive[:-22], archive[-22:]
    count, size_bytes, offset = struct.unpack_from("<HII", end, 10)
    end64 = struct.pack("<4sQ12xQQQQ", b"PK\6\6", 44, count, count, size_bytes, offset)
    return body + end64 + struct.pack("<4sIQI", b"PK\6\7", 0, len(body), 1) + end


def arrays(_: Path) -> Iterator[bytes]:
    for dtype in ("<f4", ">f8", "<f2", "|b1", ">i8", "<u2"):
        for shape in ((), (0,), (2, 3, 2)):
            for version, order in (((1, 0), "C"), ((2, 0), "F"), ((3, 0), "C")):
                file = io.BytesIO()
                array = np.ones(shape, dtype)
                np.lib.format.write_array(file, array.T if order == "F" else array, version)
                yield file.getvalue()
        for save in (np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, x=np.ones((2, 3), dtype), y=np.zeros(1))
            yield file.getvalue()
        array = np.ones((2, 3), np.dtype(dtype).newbyteorder("="))
        tensor = numpy_helper.from_array(array)
        yield tensor.SerializeToString()
        yield helper.make_tensor("x", tensor.data_type, array.shape, array.ravel()).SerializeToString()
    yield with_zip64_records(file.getvalue())


def targets(_: Path) -> Iterator[bytes]:
    limits = re.findall(r"FIELD\((\w+), (\w+), (\w+)\),", (ROOT / "sim/target_file.c").read_text())
    for end in (1, 2):
        numbers = {
            limit[0]: float.fromhex(limit[end]) if "x" in limit[end] else float(limit[end])
            for limit in limits
            if limit[end][0].isdigit()
        }
        yield json.dumps(numbers).encode()
        yield from (json.dumps({key: int(number)}).encode() for key, number in numbers.items())
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
        yield '{"format_version": 1,\r\n"base": "bow", "name": "été", "tiles": 4}'.encode(encoding)


def profiles(scratch: Path) -> Iterator[bytes]:
    onnx.save(parser.parse_model(LAYERS), scratch / "m.onnx")
    for flags in ("--device cpu", "--tiles 2", "--tiles 2 --ipus 2 --iterations 3 --replicas 2"):
        command = ["ipusim", "estimate", "m.onnx", "--profile", "made", *flags.split()]
        subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
        yield (scratch / "made/profile.pop").replace(scratch / "sound.pop").read_bytes()


def replies(_: Path) -> Iterator[bytes]:
    """In the order of the requests that tests/fuzz/bridge.c makes."""

    def reply(size_bytes: int = 0, **fields: object) -> bytes:
        return json.dumps({**fields, "bytes": size_bytes}).encode() + b"\n" + bytes(size_bytes)

    start, state = reply(protocol=1) + reply(), reply(16)
    whole_run, one_pass = reply(32, moved=[2, 2], cycles=100), reply(16, moved=[1, 1], cycles=50)
    yield start + whole_run + state + start + 2 * one_pass + state
    for extreme in (2**63 - 1, -(2**63)):
        yield start + reply(32, moved=[extreme, extreme]) + state
        yield start + whole_run + state + start + 2 * reply(16, moved=[1, 1], cycles=extreme) + state
    for kind in ("invalid", "refused", "does_not_fit", "unavailable"):
        yield start + reply(error=kind, message="why") + state + start + 2 * one_pass


SEEDERS: dict[str, Callable[[Path], Iterator[bytes]]] = {
    "onnx": onnx_models,
    "run": onnx_models,
    "npy": arrays,
    "target": targets,
    "profile": profiles,
    "bridge": replies,
}
