"""Random programs of views, writes, calls, loops and branches, against a model with one flat memory."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from popxl_support import evaluate

import popxl
from popxl import ops

SHAPE = (2, 4)


class Model:
    """A tensor is an array of addresses."""

    def __init__(self):
        self.memory = np.zeros(0, np.int32)

    def new(self, data):
        addresses = self.memory.size + np.arange(data.size).reshape(SHAPE)
        self.memory = np.append(self.memory, data.astype(np.int32))
        return addresses

    def copy(self, a):
        return self.new(self.memory[a])

    def add(self, a, b):
        return self.new(self.memory[a] + self.memory[b])

    def add_in_place(self, a, b):
        self.memory[a] += self.memory[b]
        return a

    def add_to_columns(self, a, b):
        self.add_in_place(a[:, 1:3], b[:, 2:4])
        return a

    def shuffled_view(self, a, _):
        return a.T.reshape(SHAPE)

    def rotated_view(self, a, _):
        return np.roll(a, -1, axis=1)

    def call(self, body, a, b):
        return self.repeat(body, a, b, count=1)

    def repeat(self, body, a, b, count=3):
        """`a` is carried, and `b` is by reference."""
        for _ in range(count):
            inner = [self.copy(a), self.copy(b)]
            a = self.copy(interpret(self, body, inner)[-1])
            self.memory[b] = self.memory[inner[1]]
        return a

    def branch(self, body, a, b):
        is_taken = self.memory[a[0, 0]] % 2
        inner = [self.copy(a), self.copy(b)]
        return self.copy(interpret(self, body, inner)[-1]) if is_taken else inner[1]


class Builder:
    add = staticmethod(ops.add)
    add_in_place = staticmethod(ops.add_)

    def add_to_columns(self, a, b):
        ops.add_(ops.slice_(a, 1, 3, axis=1), b[:, 2:4])
        return a

    def shuffled_view(self, a, _):
        return a.T_.reshape_(SHAPE)

    def rotated_view(self, a, _):
        return ops.concat_([ops.slice_(a, 1, 4, axis=1), ops.slice_(a, 0, 1, axis=1)], axis=1)

    def graph(self, body, a, b):
        def fn(x, y: popxl.TensorByRef):
            return interpret(self, body, [x, y])[-1]

        return popxl.gir().create_graph(fn, a, b)

    def call(self, body, a, b):
        return ops.call(self.graph(body, a, b), a, b)[0]

    def repeat(self, body, a, b):
        return ops.repeat(self.graph(body, a, b), 3, a, b)[0]

    def branch(self, body, a, b):
        taken = popxl.gir().create_graph(lambda x, y: interpret(self, body, [x, y])[-1], a, b)
        skipped = popxl.gir().create_graph(lambda y: y, b)
        return ops.conditional(a[0, 0] % 2, taken, skipped, [a, b], [b])[0]


def interpret(machine, program, tensors):
    tensors = list(tensors)
    for name, body, operands in program:
        tensors.append(getattr(machine, name)(*body, *(tensors[index] for index in operands)))
    return tensors


def random_program(rng, depth):
    plain = ["add", "add_in_place", "add_to_columns", "shuffled_view", "rotated_view"]
    program = []
    for available in range(2, 2 + rng.integers(2, 7)):
        name = rng.choice(plain + (["call", "repeat", "branch"] if depth else []))
        body = () if name in plain else (random_program(rng, depth - 1),)
        program.append((name, body, rng.integers(available, size=2)))
    return program


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_matches_the_model(seed):
    rng = np.random.default_rng(seed)
    program, data = random_program(rng, depth=2), rng.integers(100, size=(2, *SHAPE))
    model = Model()
    expected = interpret(model, program, map(model.new, data))
    values = evaluate(lambda: interpret(Builder(), program, map(popxl.variable, data)))
    assert_array_equal(values, [model.memory[addresses] for addresses in expected])
