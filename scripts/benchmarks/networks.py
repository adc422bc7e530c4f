"""The PyTorch models that are timed. Their weights are random."""

from collections.abc import Callable

import torch
import transformers
from torch import Tensor, nn

import poptorch


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.model(x)[0]
        return result


def resnet50() -> nn.Module:
    config = transformers.ResNetConfig()
    config.num_labels = 1000
    model = FirstOutput(transformers.ResNetForImageClassification(config))
    with torch.no_grad():
        model(torch.randn(2, 3, 64, 64))  # so that the running statistics are not all alike
    return model.eval()


def bert_base() -> nn.Module:
    """On two IPUs."""
    model = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)
    poptorch.BeginBlock(model.encoder.layer[5], ipu_id=1)
    return FirstOutput(model).eval()


class Classifier(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.layers(x).flatten(0, -2).float(), labels.flatten())


def transformer(vocabulary: int, width: int) -> Classifier:
    """Six layers, on four IPUs."""
    layers = [
        nn.TransformerEncoderLayer(width, width // 64, 4 * width, 0.0, "gelu", batch_first=True)
        for _ in range(6)
    ]
    for ipu, first in enumerate((1, 3, 5), start=1):
        poptorch.BeginBlock(layers[first], ipu_id=ipu)
    return Classifier(nn.Embedding(vocabulary, width), *layers, nn.Linear(width, vocabulary))


def cnn(classes: int) -> Classifier:
    def block(inputs: int, outputs: int) -> tuple[nn.Module, ...]:
        return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()

    return Classifier(
        *(*block(3, 32), *block(32, 64), nn.MaxPool2d(2)),
        *(*block(64, 128), *block(128, 128), nn.MaxPool2d(2)),
        *(*block(128, 256), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, classes)),
    )


def chain(layers: int, ipus: int, make_layer: Callable[[], nn.Module]) -> nn.Module:
    """Equal runs of layers on each IPU."""
    model = nn.Sequential(*(make_layer() for _ in range(layers)))
    for ipu in range(1, ipus):
        poptorch.BeginBlock(model[ipu * layers // ipus], ipu_id=ipu)
    return model.eval()


def sharded(model: nn.Module, iterations: int = 1) -> poptorch.PoplarExecutor:
    """Each batch passes through the IPUs in turn."""
    options = poptorch.Options().deviceIterations(iterations)
    return poptorch.inferenceModel(model, options.setExecutionStrategy(poptorch.ShardedExecution()))
