"""Whole models under PopTorch, beside PyTorch eager and ONNX Runtime."""

import copy
import io
import statistics
import warnings
from collections.abc import Callable
from functools import partial

import onnx
import torch
from torch import Tensor, nn

import poptorch
import reference
from benchmarks import networks
from benchmarks.timing import EAGER, RUNTIME, Work, environment, race, require_agreement, row

DEVICES = ("sim", "cpu")
HALF_TOLERANCE = 1e-2
LEARNING_RATE = 0.01

Contenders = dict[str, Work]


def as_onnx(model: nn.Module, x: Tensor) -> onnx.ModelProto:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, (x,), file, input_names=["x"], dynamo=False)  # type: ignore[arg-type]
    return onnx.load_from_string(file.getvalue())


def inference(model: nn.Module, x: Tensor) -> Contenders:
    eager = torch.inference_mode()(partial(model, x))
    expected = eager().numpy()
    runtime = partial(reference.prepare(as_onnx(model, x), torch.get_num_threads()), {"x": x.numpy()})
    require_agreement(RUNTIME, runtime(), expected)
    contenders: Contenders = {EAGER: eager, RUNTIME: runtime}
    for device in DEVICES:
        with environment(IPUSIM_DEVICE=device):
            executor = networks.sharded(model)
            require_agreement(device, executor(x).numpy(), expected)
        contenders[device] = partial(executor, x)
    return contenders


def eager_step(model: nn.Module, inputs: tuple[Tensor, ...], micro_batches: int) -> Callable[[], Tensor]:
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, momentum=0.9)

    def step() -> Tensor:
        optimizer.zero_grad()
        losses = []
        for micro_batch in zip(*(tensor.chunk(micro_batches) for tensor in inputs), strict=True):
            losses.append(model(*micro_batch))
            (losses[-1] / micro_batches).backward()
        optimizer.step()
        return torch.stack(losses).detach()

    return step


def trainer(model: nn.Module, accumulation: int, replicas: int) -> poptorch.PoplarExecutor:
    options = poptorch.Options().replicationFactor(replicas).broadcastBuffers(False)
    options.outputMode(poptorch.OutputMode.All).Training.gradientAccumulation(accumulation)
    optimizer = poptorch.optim.SGD(model.parameters(), LEARNING_RATE, momentum=0.9)
    return poptorch.trainingModel(model, options, optimizer)


def training(
    model: nn.Module, inputs: tuple[Tensor, ...], accumulation: int, replicas: int, dtype: torch.dtype
) -> Contenders:
    eager = eager_step(copy.deepcopy(model), inputs, accumulation * replicas)
    expected = torch.stack([eager(), eager()]).numpy()  # the second step's losses depend on the update
    contenders: Contenders = {EAGER: eager}
    for device in DEVICES:
        step = partial(
            trainer(copy.deepcopy(model).to(dtype), accumulation, replicas),
            *(tensor.to(dtype) if tensor.is_floating_point() else tensor for tensor in inputs),
        )
        with environment(IPUSIM_DEVICE=device):
            losses = torch.stack([step(), step()]).numpy()
        tolerance = HALF_TOLERANCE if dtype == torch.float16 else reference.TOLERANCE
        require_agreement(device, losses, expected, tolerance)
        contenders[device] = step
    return contenders


def resnet(batch: int) -> Contenders:
    return inference(networks.resnet50(), torch.randn(batch, 3, 224, 224))


def bert() -> Contenders:
    return inference(networks.bert_base(), torch.randint(30_000, (1, 128)))


def transformer(dtype: torch.dtype) -> Contenders:
    tokens, labels = torch.randint(4096, (2, 16, 128))
    return training(networks.transformer(4096, 256), (tokens, labels), 8, 1, dtype)


def cnn(dtype: torch.dtype) -> Contenders:
    return training(networks.cnn(10), (torch.randn(32, 3, 32, 32), torch.randint(10, (32,))), 1, 2, dtype)


MODELS: dict[str, tuple[str, Callable[[], Contenders]]] = {
    "resnet": ("ResNet-50, batch 1", partial(resnet, 1)),
    "resnet-8": ("ResNet-50, batch 8", partial(resnet, 8)),
    "bert": ("BERT-base, 1x128, on 2 IPUs", bert),
    "transformer": ("Training a transformer on 4 IPUs", partial(transformer, torch.float32)),
    "transformer-half": ("Training the transformer in float16", partial(transformer, torch.float16)),
    "cnn": ("Training a CNN on 2 replicas", partial(cnn, torch.float32)),
    "cnn-half": ("Training the CNN in float16", partial(cnn, torch.float16)),
}


def time_model(name: str, rounds: int) -> dict[str, float]:
    title, prepare = MODELS[name]
    torch.manual_seed(0)
    return race(title, prepare(), rounds)


def time_models(rounds: int) -> None:
    ratios = [time_model(name, rounds) for name in MODELS]
    print(f"\nAll {len(MODELS)} against {EAGER}: the geometric mean, and the greatest")
    for device in DEVICES:
        medians = [of_model[device] for of_model in ratios]
        row(device, f"{statistics.geometric_mean(medians):7.2f}x", f"{max(medians):7.2f}x")
