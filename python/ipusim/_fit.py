"""The library's search for settings that fit, in the words of the front end that asks."""

from collections.abc import Sequence
from typing import NamedTuple

from ._errors import Error, call_interruptibly, check, create
from ._library import Pointer, decode, encode, ffi, lib
from ._options import Options


class Source(NamedTuple):
    """What a program was made from. `layers` have the count of the model's nodes when each was called."""

    front_end: int
    model: Pointer
    schedule: Pointer = ffi.NULL
    layers: Sequence[tuple[str, int]] = ()


def start(source: Source, options: Options) -> Pointer:
    fit = create(
        "ipu_fit", lib.ipu_fit_create, source.front_end, source.model, source.schedule, options.handle
    )
    for name, first_node in source.layers:
        check(lib.ipu_fit_add_layer(fit, encode(name), first_node))
    return fit


def with_advice(misfit: Error, source: Source, options: Options) -> str:
    """The error's text, and the changes that would make the program fit its tiles."""
    if "Out of memory on tile" not in str(misfit):
        return str(misfit)
    try:
        with start(source, options) as fit:
            call_interruptibly(lib.ipu_fit_advise, fit)
            return f"{misfit}\n{decode(lib.ipu_fit_summary(fit))}"
    except Error as failure:
        return f"{misfit}\nThe search for a remedy failed: {failure}"
