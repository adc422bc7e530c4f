"""The time to a first result, and how it grows with the program."""

import time

import numpy as np
import torch

import popxl
from benchmarks import networks
from benchmarks.timing import in_new_process, require_agreement, row, spread
from benchmarks.watcher import Watcher
from popxl import ops

WIDTH = 64


def first_bert_result() -> float:
    model, tokens = networks.bert_base(), torch.randint(30_000, (1, 128))
    start = time.perf_counter()
    networks.sharded(model)(tokens)
    return time.perf_counter() - start


def first_chain_result(count: int) -> tuple[float, float]:
    """Seconds and megabytes, for `count` ops: layers of a product, a sum, a tanh and a scaling."""
    random = np.random.default_rng(0)
    expected = first = random.standard_normal((4, WIDTH), np.float32)
    weight = random.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH
    with Watcher() as watcher:
        start = time.perf_counter()
        ir = popxl.Ir()
        with ir.main_graph:
            source, w = popxl.h2d_stream(first.shape, popxl.float32), popxl.variable(weight)
            x = term = ops.host_load(source)
            for _ in range(count // 4):
                x = ops.tanh(x @ w + term) * term
            result = popxl.d2h_stream(x.shape, x.dtype)
            ops.host_store(result, x)
        with popxl.Session(ir, "ipu_model") as session:  # the code of the longest would not fit real tiles
            actual = session.run({source: first})[result]
        seconds = time.perf_counter() - start
    for _ in range(count // 4):
        expected = np.tanh(expected @ weight + first) * first
    require_agreement(f"The chain of {count} ops", actual, expected)
    return seconds, (watcher.peak_bytes - watcher.first_bytes) / 1e6


def time_compiling(rounds: int) -> None:
    print(f"\nFrom building a program to its first result, each in a new process, {rounds} rounds")
    row("BERT-base on 2 IPUs", spread([in_new_process(first_bert_result) for _ in range(rounds)], " s"))
    for count in (1_000, 10_000, 100_000):
        seconds, mb = zip(*(in_new_process(first_chain_result, count) for _ in range(rounds)), strict=True)
        row(f"A chain of {count:,} ops", spread(seconds, " s"), spread(mb, " MB"))
