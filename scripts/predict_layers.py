"""Each family of row in a table of workloads, as the program that a user would write."""

from collections.abc import Callable, Sequence
from typing import Any

from ipusim._library import Pointer
from predict_graphs import Graph, Layer, Program

Row = dict[str, Any]

LEARNING_RATE = 0.05
REDUCTIONS = {
    "add": "reduce_sum",
    "square_add": "reduce_sum_square",
    "mul": "reduce_prod",
    "max": "reduce_max",
    "min": "reduce_min",
}
POOLS = {"max": "max_pool", "avg": "average_pool", "average": "average_pool", "sum": "average_pool"}


def add_passes(
    p: Program, row: Row, layer: Layer, operands: Sequence[Pointer], weights: Sequence[int]
) -> None:
    """The first operand is the input, and `weights` says which of the others are trained."""
    passes = row["passes"]
    inputs = [0] if "input_gradient" in passes else []
    trained = list(weights) if {"weight_gradient", "update"} & set(passes) else []
    result, gradients = p.differentiate(layer, operands, inputs + trained)
    if "update" in passes:
        for index, gradient in zip(trained, gradients[len(inputs) :], strict=True):
            p.write(
                operands[index], p.apply("accumulate", operands[index], gradient, p.scalar(-LEARNING_RATE))
            )
        gradients = gradients[: len(inputs)]
    p.output(*([result] if "forward" in passes else []), *gradients)


def window(row: Row) -> dict[str, Sequence[int]]:
    return {"strides": row["stride"], "before": row["padding_lower"], "after": row["padding_upper"]}


def conv(p: Program, row: Row) -> None:
    groups, depth, dtype = row["groups"], row["in_channels_per_group"], row["dtype"]
    outputs = groups * row["out_channels_per_group"]
    operands = [
        p.variable("x", dtype, [row["batch"], groups * depth, *row["input_size"]]),
        p.variable("w", dtype, [outputs, depth, *row["kernel_size"]]),
    ]
    if row["bias"]:
        operands.append(p.variable("bias", dtype, [outputs] + [1] * len(row["input_size"])))

    def layer(g: Graph, x: Pointer, w: Pointer, bias: Pointer = None) -> Pointer:
        y = g.apply("conv", x, w, groups=groups, **window(row))
        return g.apply("add", y, bias) if bias else y

    add_passes(p, row, layer, operands, range(1, len(operands)))


def matmul(p: Program, row: Row) -> None:
    groups, m, k, n, dtype = (row[field] for field in ("groups", "m", "k", "n", "dtype"))
    operands = [p.variable("x", dtype, [groups, m, k]), p.variable("w", dtype, [groups, k, n])]
    if row["bias"]:
        operands.append(p.variable("bias", dtype, [groups, 1, n]))
    total = p.variable("total", dtype, [groups, m, n]) if row["accumulate"] else None

    def layer(g: Graph, x: Pointer, w: Pointer, bias: Pointer = None) -> Pointer:
        y = g.apply("matmul", x, w)
        return g.apply("add", y, bias) if bias else y

    if not total:
        add_passes(p, row, layer, operands, range(1, len(operands)))
    elif row["passes"] == ["forward"]:
        p.write(total, p.apply("accumulate", total, layer(p, *operands)))
    else:
        trained = range(1, len(operands))
        add_passes(
            p, row, lambda g, *xs: g.apply("add", layer(g, *xs[:-1]), xs[-1]), [*operands, total], trained
        )


def pool(p: Program, row: Row) -> None:
    x = p.variable("x", row["dtype"], [row["batch"], row["channels"], *row["input_size"]])
    op = POOLS[row["operation"]]
    add_passes(p, row, lambda g, x: g.apply(op, x, taps=row["kernel_size"], **window(row)), [x], [])


def reduce(p: Program, row: Row) -> None:
    x = p.variable("x", row["dtype"], row["shape"])
    op = REDUCTIONS[row["operation"]]
    add_passes(p, row, lambda g, x: g.apply(op, x, axes=row["reduce_dims"]), [x], [])


def embedding(p: Program, row: Row) -> None:
    table = p.variable("table", row["dtype"], [row["table_rows"], row["row_width"]])
    indices = p.variable("indices", "int", [row["lookups"]])
    rows = p.apply("gather", table, indices) if "forward" in row["passes"] else None
    if "update" in row["passes"]:
        dy = p.variable("dy", row["dtype"], [row["lookups"], row["row_width"]])
        p.write(table, p.apply("sparse_accumulate", table, indices, dy, p.scalar(-LEARNING_RATE)))
    if rows:
        p.output(rows)


def recurrent(p: Program, row: Row) -> None:
    op, dtype, batch, hidden = row["op"], row["dtype"], row["batch"], row["hidden_features"]
    gates, states = (4, 2) if op == "lstm" else (3, 1)
    operands = [
        p.variable("x", dtype, [row["time_steps"], batch, row["input_features"]]),
        p.variable("input weights", dtype, [row["input_features"], gates * hidden]),
        p.variable("recurrent weights", dtype, [hidden, gates * hidden]),
        p.variable("bias", dtype, [4 * hidden]),
        p.variable("state", dtype, [states, batch, hidden]),
    ]
    add_passes(p, row, lambda g, *xs: g.apply(op, *xs), operands, [1, 2, 3] if row["bias"] else [1, 2])


FAMILIES: dict[str, Callable[[Program, Row], None]] = {
    "conv": conv,
    "embedding": embedding,
    "gru": recurrent,
    "lstm": recurrent,
    "matmul": matmul,
    "pool": pool,
    "reduce": reduce,
}
