"""A small GPT whose large matrices are each split between the replicas of a tensor-parallel group."""

from dataclasses import dataclass

import numpy as np

import popxl
from popxl import Tensor, ops
from popxl_addons import Module
from popxl_addons.layers import Embedding, LayerNorm, Linear
from popxl_addons.ops.cross_entropy_sharded_loss import cross_entropy_sharded_loss
from popxl_addons.ops.replicated_all_reduce_TP import (
    replicated_all_reduce_identical_grad_inputs,
    replicated_all_reduce_identical_inputs,
)


@dataclass(frozen=True)
class Config:
    vocabulary: int = 64
    width: int = 32
    heads: int = 4
    layers: int = 2
    length: int = 16  # tokens in a sequence
    batch: int = 4  # sequences for each data-parallel group
    tensor_parallel: int = 2
    data_parallel: int = 2
    learning_rate: float = 5e-3
    weight_decay: float = 0.01
    epsilon: float = 1e-6

    @property
    def replicas(self) -> int:
        return self.tensor_parallel * self.data_parallel


class Parallel(Module):
    """With 2 x 2 replicas, {0, 1} and {2, 3} each have a batch, and {0, 2} and {1, 3} each have a half."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.same_batch = popxl.gir().replica_grouping(group_size=config.tensor_parallel)
        self.same_weights = self.same_batch.transpose()

    def fan_out(self, x: Tensor) -> Tensor:
        """Each replica is about to use `x` for its own part, so their gradients must be added."""
        return replicated_all_reduce_identical_inputs(x, group=self.same_batch)

    def fan_in(self, part: Tensor) -> Tensor:
        return replicated_all_reduce_identical_grad_inputs(part, group=self.same_batch)

    def linear(self, out_features: int, bias: bool = False) -> Linear:
        return Linear(out_features, bias, replica_grouping=self.same_weights)


class Attention(Parallel):
    """Each replica has some of the heads."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.qkv = self.linear(3 * config.width // config.tensor_parallel)
        self.out = self.linear(config.width)

    def build(self, x: Tensor) -> Tensor:
        c = self.config
        head_width = c.width // c.heads
        packed = self.qkv(self.fan_out(x)).reshape((c.batch, c.length, -1, 3 * head_width))
        query, key, value = ops.split(packed.transpose((0, 2, 1, 3)), 3, axis=3)
        future = popxl.constant(np.triu(np.full((c.length, c.length), -1e9), 1), x.dtype)
        scores = query @ key.transpose((0, 1, 3, 2)) * head_width**-0.5 + future
        mixed = (ops.softmax(scores, axis=3) @ value).transpose((0, 2, 1, 3))
        return self.fan_in(self.out(mixed.reshape((c.batch * c.length, -1))))


class FeedForward(Parallel):
    """Each replica has some of the hidden units."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.up = self.linear(4 * config.width // config.tensor_parallel, bias=True)
        self.down = self.linear(config.width)

    def build(self, x: Tensor) -> Tensor:
        return self.fan_in(self.down(ops.gelu(self.up(self.fan_out(x)))))


class Block(Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention_norm, self.attention = LayerNorm(), Attention(config)
        self.feed_forward_norm, self.feed_forward = LayerNorm(), FeedForward(config)

    def build(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.feed_forward(self.feed_forward_norm(x))


class Gpt(Parallel):
    """Each replica has a run of the vocabulary, and counts tokens from the start of that run."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.words = Embedding(popxl.float32, config.vocabulary, config.width, 0, self.same_weights)
        self.positions = Embedding(popxl.float32, config.length, config.width)
        self.norm = LayerNorm()
        self.head = self.linear(self.words.vocab_shard_size)

    def build(self, tokens: Tensor, targets: Tensor) -> Tensor:
        c = self.config
        places = popxl.constant(np.tile(np.arange(c.length), c.batch), popxl.int32)
        x = self.fan_in(self.words(tokens)) + self.positions(places)
        factories, block = Block(c).create_graph(x)  # one graph serves all the layers
        for layer in range(c.layers):
            (x,) = block.bind(self.add_variable_inputs(f"block{layer}", factories)).call(x)
        logits = self.head(self.fan_out(self.norm(x)))
        return cross_entropy_sharded_loss(logits, targets, replica_grouping=self.same_batch)
