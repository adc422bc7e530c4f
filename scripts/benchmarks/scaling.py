"""How the time changes with the host's cores, and with the number of IPUs."""

from functools import partial

import torch
from torch import Tensor, nn

import poptorch
from benchmarks import networks
from benchmarks.timing import Work, environment, race, require_agreement

LAYERS, WIDTH, BATCHES = 16, 512, 16


def checked(model: nn.Module, executor: poptorch.PoplarExecutor, x: Tensor) -> Work:
    with torch.inference_mode():
        expected = model(x).numpy()
    require_agreement("sim", executor(x).numpy(), expected)
    return partial(executor, x)


def time_cores(rounds: int) -> None:
    model, x = networks.resnet50(), torch.randn(1, 3, 224, 224)
    contenders = {}
    for name, threads in (("2 threads", 2), ("1 thread", 1)):
        with environment(IPUSIM_THREADS=threads):
            contenders[name] = checked(model, poptorch.inferenceModel(model), x)
    race("ResNet-50 on one IPU", contenders, rounds)


def time_ipus(rounds: int) -> None:
    x = torch.randn(BATCHES, 128, WIDTH)
    contenders = {}
    for ipus in (2, 16):
        model = networks.chain(LAYERS, ipus, lambda: nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU()))
        executor = poptorch.inferenceModel(model, poptorch.Options().deviceIterations(BATCHES))
        contenders[f"{ipus} IPUs"] = checked(model, executor, x)
    race(f"{BATCHES} batches through a pipeline of {LAYERS} layers", contenders, rounds)
