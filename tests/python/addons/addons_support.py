"""What the tests of popxl_addons share."""

import numpy as np

import popxl
import popxl_addons as addons


def random(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def run(ir, streams, inputs=None):
    with popxl.Session(ir, "ipu_hw") as session:
        results = session.run(inputs or {})
    return [results[stream] for stream in streams]


class Dense(addons.Module):
    """tanh(x @ w), with the given weights."""

    def __init__(self, weights, **options):
        super().__init__(**options)
        self.weights = weights

    def build(self, x):
        return popxl.ops.tanh(x @ self.add_variable_input("w", lambda: self.weights))


def dense_gradients(x, w, dy):
    before_tanh = dy * (1 - np.tanh(x @ w) ** 2)
    return before_tanh @ w.T, x.T @ before_tanh
