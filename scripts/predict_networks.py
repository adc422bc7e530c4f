"""ResNet-50, BERT and ViT in float16, as forward passes for a schedule. Their weights have only shapes."""

import itertools
from collections.abc import Sequence

from ipusim._errors import create
from ipusim._library import Pointer, encode, ffi, lib
from predict_graphs import DTYPES, Graph, shape_of

IMAGE_SIDE = 224
CLASSES = 1000
VOCABULARY = 30522
HEAD_FEATURES = 64


class Network(Graph):
    def __init__(self, *, trains: bool, float8: bool = False) -> None:
        self.module = create("ipu_module", lib.ipu_module_create_model)
        super().__init__(lib.ipu_module_main(self.module))
        self.trains, self.float8 = trains, float8
        self._numbers = itertools.count()

    def input(self, dtype: str, *shape: int) -> Pointer:
        name = encode(f"input {next(self._numbers)}")
        return lib.ipu_host_load(self.handle, name, DTYPES[dtype], len(shape), shape)

    def weight(self, *shape: int, dtype: str = "half") -> Pointer:
        name = encode(f"weight {next(self._numbers)}")
        return lib.ipu_variable(self.handle, name, DTYPES[dtype], len(shape), shape, ffi.NULL)

    def number(self, value: float, dtype: str = "half") -> Pointer:
        return lib.ipu_scalar_constant(self.handle, DTYPES[dtype], value)

    def begin_stage(self, stage: int, ipu: int) -> None:
        lib.ipu_module_set_placement(self.module, ipu, stage)

    def checkpoint(self, x: Pointer) -> Pointer:
        lib.ipu_value_mark_checkpoint(x)
        return x

    def product(self, op: str, x: Pointer, shape: Sequence[int], **attrs: int | Sequence[int]) -> Pointer:
        if not self.float8:
            return self.apply(op, x, self.weight(*shape), **attrs)
        scale = self.number(0, "int")
        x = self.apply("scaled_cast", x, scale, to=DTYPES["quarter"])
        return self.apply(op, x, self.weight(*shape, dtype="quarter"), scale, **attrs)

    def linear(self, x: Pointer, features: int) -> Pointer:
        return self.apply(
            "add", self.product("matmul", x, [shape_of(x)[-1], features]), self.weight(features)
        )

    def layer_norm(self, x: Pointer) -> Pointer:
        return self.apply("layer_norm", x, self.weight(shape_of(x)[-1]), self.weight(shape_of(x)[-1]))

    def dropout(self, x: Pointer) -> Pointer:
        if not self.trains:
            return x
        return self.apply("dropout", x, self.apply("step_seed", number=next(self._numbers)))

    def loss(self, logits: Pointer) -> Pointer:
        labels = self.input("int", *shape_of(logits)[:-1])
        return self.apply("nll_loss", self.apply("log_softmax", logits), labels, logarithms=1)


def _image(n: Network, batch: int, dtype: str) -> Pointer:
    x = n.input(dtype, batch, IMAGE_SIDE, IMAGE_SIDE, 3)
    ones = n.apply("broadcast", n.number(1), shape=[3])
    return n.apply("transpose", n.apply("normalize_image", x, ones, ones), perm=[0, 3, 1, 2])


def _conv_norm(n: Network, x: Pointer, channels: int, taps: int = 1, stride: int = 1) -> Pointer:
    """For inference, the norm is folded into the weights and a bias."""
    padding = [taps // 2] * 2
    shape = [channels, shape_of(x)[1], taps, taps]
    x = n.product("conv", x, shape, strides=[stride] * 2, before=padding, after=padding)
    if not n.trains:
        return n.apply("add", x, n.weight(channels, 1, 1))
    statistics = n.apply("broadcast", n.number(1), shape=[channels])
    return n.apply("batch_norm_training", x, n.weight(channels), n.weight(channels), statistics, statistics)


def resnet50(n: Network, batch: int, image_dtype: str) -> Pointer:
    x = n.apply("relu", _conv_norm(n, _image(n, batch, image_dtype), 64, taps=7, stride=2))
    x = n.checkpoint(n.apply("max_pool", x, taps=[3, 3], strides=[2, 2], before=[1, 1], after=[1, 1]))
    for level, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            width, stride = 64 << level, 2 if level and not block else 1
            y = n.apply("relu", _conv_norm(n, x, width))
            y = _conv_norm(n, n.apply("relu", _conv_norm(n, y, width, 3, stride)), 4 * width)
            shortcut = x if block else _conv_norm(n, x, 4 * width, stride=stride)
            x = n.checkpoint(n.apply("relu", n.apply("add", y, shortcut)))
    logits = n.linear(n.apply("reduce_mean", x, axes=[2, 3]), CLASSES)
    return n.loss(logits) if n.trains else logits


def _attention(n: Network, x: Pointer, batch: int, mask: Pointer) -> Pointer:
    rows, hidden = shape_of(x)
    qkv = n.linear(x, 3 * hidden)
    apart = [batch, rows // batch, hidden // HEAD_FEATURES, HEAD_FEATURES]

    def heads(index: int, perm: Sequence[int]) -> Pointer:
        part = n.apply("slice", qkv, axis=1, start=index * hidden, count=hidden)
        return n.apply("transpose", n.apply("reshape", part, shape=apart), perm=perm)

    query = n.apply("mul", heads(0, [0, 2, 1, 3]), n.number(HEAD_FEATURES**-0.5))
    scores = n.apply("matmul", query, heads(1, [0, 2, 3, 1]))
    weights = n.dropout(n.apply("softmax", n.apply("add", scores, mask) if mask else scores))
    mixed = n.apply("transpose", n.apply("matmul", weights, heads(2, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return n.linear(n.apply("reshape", mixed, shape=[rows, hidden]), hidden)


def _encoder_layer(n: Network, x: Pointer, batch: int, mask: Pointer = None) -> Pointer:
    hidden = shape_of(x)[-1]
    x = n.layer_norm(n.apply("add", x, n.dropout(_attention(n, x, batch, mask))))
    y = n.linear(n.apply("gelu", n.linear(x, 4 * hidden), approximate=1), hidden)
    return n.checkpoint(n.layer_norm(n.apply("add", x, n.dropout(y))))


def bert(n: Network, batch: int, length: int, hidden: int, split: Sequence[int]) -> Pointer:
    """`split` has the layers on each IPU. The first also has the embedding and its tied head."""
    masked_share = 0.15
    n.begin_stage(0, 0)
    table = n.weight(VOCABULARY, hidden)
    x = n.apply("gather", table, n.input("int", batch * length))
    for rows in (2, 512):  # segments and positions
        x = n.apply("add", x, n.apply("gather", n.weight(rows, hidden), n.input("int", batch * length)))
    x, mask = n.checkpoint(n.dropout(n.layer_norm(x))), n.input("half", batch, 1, 1, length)
    for ipu, layers in enumerate(split):
        n.begin_stage(ipu, ipu)
        for _ in range(layers):
            x = _encoder_layer(n, x, batch, mask)
    if not n.trains:
        return n.linear(x, 2)
    n.begin_stage(len(split), 0)
    x = n.apply("gather", x, n.input("int", batch * round(masked_share * length)))
    x = n.layer_norm(n.apply("gelu", n.linear(x, hidden), approximate=1))
    return n.loss(n.apply("matmul", x, n.apply("transpose", table, perm=[1, 0])))


def vit_base(n: Network, batch: int, image_dtype: str) -> Pointer:
    hidden, patch = 768, 16
    x = n.product("conv", _image(n, batch, image_dtype), [hidden, 4, patch, patch], strides=[patch] * 2)
    x = n.apply(
        "reshape",
        n.apply("transpose", x, perm=[0, 2, 3, 1]),
        shape=[batch, (IMAGE_SIDE // patch) ** 2, hidden],
    )
    x = n.apply("concat", n.apply("broadcast", n.weight(1, 1, hidden), shape=[batch, 1, hidden]), x, axis=1)
    length = shape_of(x)[1]
    x = n.apply("reshape", n.apply("add", x, n.weight(length, hidden)), shape=[batch * length, hidden])
    for _ in range(12):
        x = _encoder_layer(n, x, batch)
    return n.linear(n.layer_norm(n.apply("slice", x, step=length, count=batch)), CLASSES)
