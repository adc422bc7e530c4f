"""The host's anonymous memory, beside that of the IPUs that it simulates."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import poptorch
from benchmarks import networks, speed
from benchmarks.timing import in_new_process, row
from benchmarks.watcher import Watcher, anonymous_bytes

SIMULATED_FACTOR, FIXED_BYTES = 1.3, 150e6

Job = tuple[poptorch.PoplarExecutor, tuple[Tensor, ...]]


def resnet() -> Job:
    return networks.sharded(networks.resnet50()), (torch.randn(1, 3, 224, 224),)


def bert() -> Job:
    return networks.sharded(networks.bert_base()), (torch.randint(30_000, (1, 128)),)


def transformer() -> Job:
    return speed.trainer(networks.transformer(4096, 256), 8, 1), tuple(torch.randint(4096, (2, 16, 128)))


def peak_and_budget(make_job: Callable[[], Job]) -> tuple[float, float]:
    with Watcher() as watcher:
        executor, inputs = make_job()
        for _ in range(2):
            executor(*inputs)
    profile: dict[str, Any] = executor._compiled().session.profile()
    simulated_bytes = sum(ipu["total_bytes"] - ipu["code_bytes"] for ipu in profile["memory"])
    weight_bytes = sum(weight.nbytes for weight in executor.model.state_dict().values())
    budget_bytes = SIMULATED_FACTOR * simulated_bytes + weight_bytes + FIXED_BYTES
    return watcher.peak_bytes - watcher.first_bytes, budget_bytes


def growth_bytes(runs: int, programs: int) -> int:
    """After a tenth as many again, to warm up."""
    x, labels = torch.randn(6, 32), torch.randint(8, (6,))

    def work(runs: int, programs: int) -> int:
        for _ in range(programs):
            layers = networks.chain(2, 2, lambda: nn.Linear(32, 32))
            executor = speed.trainer(networks.Classifier(layers).train(), 3, 1)
            for _ in range(runs):
                executor(x, labels)
            executor.destroy()
        gc.collect()
        return anonymous_bytes()

    before = work(max(runs // 10, 1), max(programs // 10, 1))
    return work(runs, programs) - before


def measure_memory(_rounds: int) -> None:
    print("\nPeak anonymous memory above the imports, and 1.3x the tiles' data plus the weights and 150 MB")
    for name, make_job in (("ResNet-50", resnet), ("BERT-base", bert), ("The transformer", transformer)):
        row(name, *(f"{size / 1e6:7.0f} MB" for size in in_new_process(peak_and_budget, make_job)))
    for name, runs, programs in (("10,000 runs", 10_000, 1), ("500 programs", 1, 500)):
        row(f"Growth over {name}", f"{in_new_process(growth_bytes, runs, programs) / 1e6:7.1f} MB")
