"""This process as one of several instances, which poprun or mpirun started."""

import atexit
import os
import sys

import numpy as np

from ._arrays import Array
from ._errors import check
from ._library import ffi, lib


def join() -> None:
    check(lib.ipu_instances_join())


def synchronize() -> None:
    check(lib.ipu_instances_synchronize())


def broadcast(root: int, array: Array) -> None:
    """Overwrites `array` with instance `root`'s."""
    dense = np.array(array, order="C")
    check(lib.ipu_instances_broadcast(root, ffi.from_buffer(dense), dense.nbytes))
    array[...] = dense


@atexit.register
def _leave() -> None:
    # After an uncaught exception, just exiting makes mpirun end the others at once.
    if hasattr(sys, "last_value"):
        return
    # MPI starts only when every instance asks, so one that had no use for it could leave the others waiting.
    if os.environ.get("IPUSIM_INSTANCE_PID") == str(os.getpid()):
        lib.ipu_status_free(lib.ipu_instances_join())
    lib.ipu_instances_leave()
