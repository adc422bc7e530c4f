"""The table of token vectors."""

from __future__ import annotations

import numpy as np

import popxl
from ipusim._arrays import Array
from popxl_addons.layers._initial import truncated_normal
from popxl_addons.module import Module

_ROW_MULTIPLE = 16  # the shapes in checkpoints depend on it


class Embedding(Module):
    """Looks up a vector for each index.

    Each group of `replica_grouping` has a run of the rows, and gives zeros for the others. Its indices must
    have had its entry of `offsets` subtracted.
    """

    def __init__(
        self,
        dtype: popxl.dtype,
        vocab_size: int,
        hidden_size: int,
        axis: int = 0,
        replica_grouping: popxl.ReplicaGrouping | None = None,
    ) -> None:
        super().__init__()
        self.dtype, self.vocab_size, self.hidden_size, self.axis = dtype, vocab_size, hidden_size, axis
        self.replica_grouping = replica_grouping
        self.n_shards = 1 if replica_grouping is None else replica_grouping.num_groups
        self.offsets = self.get_offsets(vocab_size, self.n_shards)
        self.vocab_shard_size = self.get_vocab_shard_size(vocab_size, self.n_shards)

    @staticmethod
    def get_vocab_shard_size(vocab_size: int, n_shards: int) -> int:
        """The rows in a shard, padded to a multiple of 16."""
        return -(-vocab_size // (n_shards * _ROW_MULTIPLE)) * _ROW_MULTIPLE

    @staticmethod
    def get_offsets(vocab_size: int, n_shards: int) -> Array:
        """The first row of each shard."""
        return np.arange(n_shards) * Embedding.get_vocab_shard_size(vocab_size, n_shards)

    def build(self, indices: popxl.Tensor) -> popxl.Tensor:
        shape = self.vocab_shard_size, self.hidden_size
        self.weight = self.add_variable_input(
            "weight", lambda: truncated_normal(*shape), self.dtype, replica_grouping=self.replica_grouping
        )
        return popxl.ops.gather(self.weight, indices, self.axis, zero_OOR=self.n_shards > 1)
