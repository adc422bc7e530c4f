"""How soon an ONNX model is ready to run."""

import tempfile
import time
from functools import partial
from pathlib import Path

import onnx
import torch

import models
import reference
from benchmarks.timing import RUNTIME, Work, in_new_process, race, require_agreement, row, spread
from benchmarks.watcher import Watcher
from ipusim import _errors, _library, _onnx, _options, _session, onnx_backend


def time_resnet(rounds: int) -> None:
    model = models.light_model("resnet50")
    feed = {models.input_name(model): models.image(1)}
    options = _options.Options({"device": "sim"})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet50.onnx")
        onnx.save(model, path)
        already_read = [_onnx.Model(path) for _ in range(rounds)]

        def compile_only() -> object:
            # An estimate is the one way to compile without loading, so its own time is included.
            with already_read.pop().module(feed, options) as module:
                return _errors.create("ipu_profile", _library.lib.ipu_estimate, module, options.handle)

        def compile_and_load() -> object:
            with _onnx.Model(path).module(feed, options) as module:
                return _session.Session(module, options)

        contenders: dict[str, Work] = {
            RUNTIME: partial(reference.prepare, path, torch.get_num_threads()),
            "sim: import, compile": compile_only,
            "sim: read, import, compile, load": compile_and_load,
        }
        race("ResNet-50 from ONNX, compiling", contenders, rounds)


def first_small_run() -> tuple[float, float]:
    model, feed = models.ten_op_model()
    with Watcher() as watcher:
        start = time.perf_counter()
        outputs = onnx_backend.run_model(model, feed, ipusim_device="sim", target="mk2", ipus=4)
        time_ms = (time.perf_counter() - start) * 1e3
    require_agreement("The ten-op graph", outputs[0], reference.prepare(model)(feed))
    return time_ms, (watcher.peak_bytes - watcher.first_bytes) / 1e6


def time_starting(rounds: int) -> None:
    time_resnet(rounds)
    times_ms, mb = zip(*(in_new_process(first_small_run) for _ in range(rounds)), strict=True)
    print(f"\nTen ops on 4 full-size IPUs, once the library is loaded, {rounds} rounds")
    row("compile and run", spread(times_ms, " ms"), spread(mb, " MB"))
