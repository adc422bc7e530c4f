"""A user's arrays as what a run reads and writes in place."""

from collections.abc import Mapping

import numpy as np

from ._arrays import Array
from ._errors import Error, poplar_application_runtime_error
from ._session import Session, Stream


def _mismatch(stream: Stream, array: Array) -> Error:
    kind = "output" if stream.is_output else "input"
    return Error(f"{kind} stream '{stream.name}' carries {stream.dtype}, but the array holds {array.dtype}")


def reinterpreted(stream: Stream, array: Array) -> Array:
    """Float8, which NumPy lacks, may come as plain bytes."""
    return array.view(stream.dtype) if stream.dtype.names and array.dtype == np.uint8 else array


def as_input(stream: Stream, array: Array) -> Array:
    """Converts where no meaning is lost."""
    if array.dtype == stream.dtype:
        return np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])
    if stream.dtype.names or array.dtype.kind not in ("biuf" if stream.dtype.kind == "f" else "biu"):
        raise _mismatch(stream, array)
    converted = array.astype(stream.dtype, order="C")
    if stream.dtype.kind != "f" and not np.array_equal(converted, array):
        raise Error(
            f"input stream '{stream.name}' carries {stream.dtype}, which cannot hold the array's values, "
            f"such as {array[converted != array].flat[0]}"
        )
    return converted


def _as_output(stream: Stream, array: Array) -> Array:
    """`array` if the device can write it, or else a stand-in."""
    if not array.flags.writeable:
        raise Error(f"the array for output stream '{stream.name}' is read-only")
    if not np.can_cast(stream.dtype, array.dtype):
        raise _mismatch(stream, array)
    is_usable = array.dtype == stream.dtype and array.flags.c_contiguous and array.flags.aligned
    return array if is_usable else array.astype(stream.dtype, order="C")


def run_on_arrays(session: Session, arrays: Mapping[Stream, Array], replicas: int) -> None:
    """Each array holds whole items, for the replicas in turn. Transfers wrap at its end."""
    given = {stream: reinterpreted(stream, array) for stream, array in arrays.items()}
    used = {s: _as_output(s, array) if s.is_output else as_input(s, array) for s, array in given.items()}
    with session.turn():
        try:
            for stream, array in used.items():
                session.bind(stream, array, array.nbytes // stream.item_bytes if array.nbytes else replicas)
            session.run(poplar_application_runtime_error)
        finally:
            for stream in used:
                session.unbind(stream)
    for stream, array in used.items():
        if stream.is_output and array is not given[stream]:
            given[stream][...] = array
