"""nn.RNN, nn.GRU and nn.LSTM. Each direction of each layer is one of the engine's ops, and runs as a loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._capture.rules import aten, lowers, rewrites
from .._capture.values import Value, apply, apply_all, full, seed

_RELU = 2


class Settings(NamedTuple):
    """The arguments that follow the weights."""

    has_biases: bool
    layers: int
    dropout: float
    is_training: bool
    is_bidirectional: bool
    is_batch_first: bool = False


@dataclass
class Cell:
    op: str
    order: Sequence[int]  # of PyTorch's gates, in the engine's op
    attributes: dict[str, int]

    def _reordered(self, x: Value) -> Value:
        hidden = x.shape[0] // len(self.order)
        return apply("concat", *(x.slice(0, gate * hidden, hidden) for gate in self.order))

    def _bias(self, of_input: Value, of_state: Value) -> Value:
        if self.op != "gru":
            return self._reordered(of_input + of_state)
        hidden, a, b = of_input.size // 3, self._reordered(of_input), self._reordered(of_state)
        gates = a.slice(0, 0, 2 * hidden) + b.slice(0, 0, 2 * hidden)
        return apply("concat", gates, a.slice(0, 2 * hidden, hidden), b.slice(0, 2 * hidden, hidden))

    def _direction(
        self, x: Value, state: Value, weights: Sequence[Value], lengths: Sequence[Value], reverse: int
    ) -> list[Value]:
        matrices = [self._reordered(matrix).swap(0, 1) for matrix in weights[:2]]
        biases = weights[2:] or [full(weights[0].shape[:1], 0, x.dtype)] * 2
        operands = [x, *matrices, self._bias(*biases), state, *lengths]
        return apply_all(self.op, *operands, reverse=reverse, **self.attributes)

    def run(
        self, x: Value, states: Sequence[Value], weights: Sequence[Value], settings: Settings, *lengths: Value
    ) -> list[Value]:
        """x is [steps, batch, inputs]. Gives the last layer's outputs, then each kind of final state."""
        directions, count = 1 + settings.is_bidirectional, 4 if settings.has_biases else 2
        finals = []
        for layer in range(settings.layers):
            if layer and settings.dropout and settings.is_training:
                x = apply("dropout", x, seed(), ratio=settings.dropout) if settings.dropout < 1 else x * 0
            outputs = []
            for reverse in range(directions):
                index = layer * directions + reverse
                state = apply("concat", *(kind.slice(0, index, 1).to(x.dtype) for kind in states))
                own = [weight.to(x.dtype) for weight in weights[index * count : (index + 1) * count]]
                y, *last = self._direction(x, state, own, lengths, reverse)
                outputs.append(y)
                finals.append([kind.reshape([1, *kind.shape]) for kind in last])
            x = apply("concat", *outputs, axis=2)
        return [x, *(apply("concat", *kind) for kind in zip(*finals, strict=True))]


CELLS = {
    aten.rnn_tanh: Cell("rnn", [0], {}),
    aten.rnn_relu: Cell("rnn", [0], {"f": _RELU}),
    aten.gru: Cell("gru", [1, 0, 2], {"linear_before_reset": True}),
    aten.lstm: Cell("lstm", [0, 3, 1, 2], {}),
}


def as_list(state: Any) -> list[Any]:
    """Only an LSTM has two kinds of state."""
    return [*state] if isinstance(state, Sequence) else [state]


def _infer(x: Tensor, state: Any, _weights: object, *rest: Any) -> tuple[Tensor, ...]:
    states = as_list(state)
    width = states[0].shape[-1] * (1 + Settings(*rest).is_bidirectional)
    return x.new_empty([*x.shape[:-1], width]), *(x.new_empty(kind.shape) for kind in states)


def _register(packet: Any, cell: Cell) -> None:
    @lowers(packet.input, infer=_infer)
    def layers(_out: object, x: Value, state: Any, weights: Sequence[Value], *rest: Any) -> list[Value]:
        settings = Settings(*rest)
        steps_axis = int(settings.is_batch_first)
        y, *finals = cell.run(x.swap(0, steps_axis), as_list(state), weights, settings)
        return [y.swap(0, steps_axis), *finals]


for _packet, _cell in CELLS.items():
    _register(_packet, _cell)


@rewrites(aten.lstm.input)
def projected_lstm(x: Tensor, states: Sequence[Tensor], *rest: Any) -> Any:
    """The engine's op has no projection, so PyTorch writes out the steps."""
    if states[0].shape == states[1].shape:
        return NotImplemented
    return aten.lstm.input._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, x, states, *rest)
