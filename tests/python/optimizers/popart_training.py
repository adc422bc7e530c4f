"""A small model, trained by a session and by PyTorch."""

import numpy as np
import torch

import popart

WEIGHTS = ("w0", "w1")
ROWS, WIDTH = 3, 5


def initial(dtype=np.float32):
    rng = np.random.default_rng(1)
    return [(rng.standard_normal((WIDTH, WIDTH)) / 2).astype(dtype) for _ in WEIGHTS]


def inputs(micro_batches, dtype=np.float32):
    return np.random.default_rng(2).standard_normal((micro_batches, ROWS, WIDTH)).astype(dtype)


def model(dtype=np.float32):
    """Each layer is on an IPU and in a stage of its own."""
    builder = popart.Builder()
    y = builder.addInputTensor("FLOAT" if dtype == np.float32 else "FLOAT16", [ROWS, WIDTH], "x")
    for layer, (name, value) in enumerate(zip(WEIGHTS, initial(dtype), strict=True)):
        weight = builder.addInitializedInputTensor(value, name)
        with builder.virtualGraph(layer), builder.pipelineStage(layer):
            y = builder.aiOnnx.sin([builder.aiOnnx.matmul([y, weight])])
            if name == WEIGHTS[-1]:
                y = builder.aiGraphcore.identityloss([y])
    return builder.getModelProto(), y


class Trainer:
    def __init__(self, optimizer, options=None, batches=1, anchors=(), dtype=np.float32, saved=None):
        options = options or popart.SessionOptions()
        ipus = (
            1 if options.virtualGraphMode == popart.VirtualGraphMode.Off else 2
        ) * options.replicatedGraphCount
        device = popart.DeviceManager().createIpuModelDevice({"numIPUs": ipus, "tilesPerIPU": 4})
        proto, loss = model(dtype)
        self.dtype = dtype
        self.session = popart.TrainingSession(
            fnModel=saved or proto,
            dataFlow=popart.DataFlow(batches, {name: popart.AnchorReturnType("All") for name in anchors}),
            loss=loss,
            optimizer=optimizer,
            deviceInfo=device,
            userOptions=options,
        )
        self.session.prepareDevice()
        self.session.weightsFromHost()

    def run(self, x):
        anchors = self.session.initAnchorArrays()
        self.session.run(popart.PyStepIO({"x": x}, anchors))
        return anchors

    def weights(self):
        values = {name: np.empty((WIDTH, WIDTH), self.dtype) for name in WEIGHTS}
        self.session.weightsToHost()
        self.session.readWeights(popart.PyWeightsIO(values))
        return np.stack(list(values.values()))


def options_with(accumulation=1, replicas=1, **fields):
    options = popart.SessionOptions()
    options.enableGradientAccumulation, options.accumulationFactor = accumulation > 1, accumulation
    options.enableReplicatedGraphs, options.replicatedGraphCount = replicas > 1, replicas
    for name, value in fields.items():
        setattr(options, name, value)
    return options


def parameters():
    return [torch.tensor(value, requires_grad=True) for value in initial()]


def reference(optimizer, batches, scale=1.0, before_step=lambda _index, _weights: None):
    """Each batch is a stack of micro-batches, whose gradients are summed and multiplied by `scale`."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    for index, batch in enumerate(batches):
        optimizer.zero_grad()
        for x in batch:
            (torch.sin(torch.sin(torch.tensor(x) @ weights[0]) @ weights[1]).mean() * scale).backward()
        before_step(index, weights)
        optimizer.step()
    return np.stack([weight.detach().numpy() for weight in weights])


class Lamb(torch.optim.Optimizer):
    def __init__(self, params, lr, weight_decay, corrects=True, max_norm=10.0):
        super().__init__(params, {"lr": lr})
        self.decay, self.corrects, self.max_norm, self.steps = weight_decay, corrects, max_norm, 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        for w in self.param_groups[0]["params"]:
            state = self.state[w]
            m = state["m"] = 0.9 * state.get("m", 0) + 0.1 * w.grad
            v = state["v"] = 0.999 * state.get("v", 0) + 0.001 * w.grad**2
            if self.corrects:
                m, v = m / (1 - 0.9**self.steps), v / (1 - 0.999**self.steps)
            direction = m / (v.sqrt() + 1e-6) + self.decay * w
            w -= self.param_groups[0]["lr"] * min(w.norm(), self.max_norm) / direction.norm() * direction
