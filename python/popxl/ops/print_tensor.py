"""Printing a tensor while the program runs."""

import dataclasses

from ipusim._library import encode, ffi, lib
from ipusim._printing import FLOAT_FORMATS, Printer
from popxl._build import user_op
from popxl.context import gcg
from popxl.tensor import Tensor, constant


@user_op
def print_tensor(
    t: Tensor,
    title: str | None = None,
    print_self: bool = True,
    print_gradient: bool = False,
    summarise_threshold: int = 1000,
    edge_items: int = 3,
    max_line_width: int = 75,
    digits: int = 8,
    float_format: str = "auto",
    separator: str = " ",
    open_bracket: str = "[",
    close_bracket: str = "]",
) -> Tensor:
    """Prints `t` on standard error, and returns its value. A gradient is printed only if that is used.

    A tensor of more than `summarise_threshold` elements shows only `edge_items` at each end of each axis.
    0 turns off the threshold, the line width, or the alignment to `digits` digits.
    `float_format` is "auto", "fixed", "scientific" or "none".
    """
    graph = gcg()
    value = graph._value_of(t)
    for name, text in {
        "separator": separator,
        "open_bracket": open_bracket,
        "close_bracket": close_bracket,
    }.items():
        if len(text) != 1:
            raise ValueError(f"Parameter {name} must be 1 character exactly, not {text!r}.")
    if float_format not in FLOAT_FORMATS:
        raise KeyError(f"float_format must be one of {FLOAT_FORMATS}, not {float_format!r}.")
    limits = summarise_threshold, edge_items, max_line_width, digits
    if min(limits) < 0:
        raise ValueError("summarise_threshold, edge_items, max_line_width and digits cannot be negative.")
    title = f"print_{t.name}" if title is None else title
    dtype, brackets = t.dtype._on_device.as_numpy(), open_bracket + close_bracket
    printer = Printer(title, dtype, t.shape, *limits, float_format, separator, brackets)

    def stream_for(heading: str) -> bytes:
        name = graph.main_graph._claim_name("print_stream", scoped=False)
        graph.ir._printers[name] = dataclasses.replace(printer, title=heading)
        return encode(name)

    own = stream_for(title) if print_self else ffi.NULL
    if print_self and t.nelms == 0:  # nothing would reach the host, and so not the title either
        graph._emit(lib.ipu_tap, constant(0, t.dtype)._value, own, ffi.NULL)
        own = ffi.NULL
    gradient = stream_for(f"{title}_gradient") if print_gradient else ffi.NULL
    result = graph.ir._tensor(graph._emit(lib.ipu_tap, value, own, gradient))
    result._meta_shape = t.meta_shape
    return result
