"""Our front ends only simulate. On real IPUs a script needs the vendor's, in another process."""

import os
import shlex
import sys

from ._errors import Error


def refuse_to_stand_in(package: str) -> None:
    """Not an ImportError, after which many scripts would go on without an IPU."""
    if os.environ.get("IPUSIM_DEVICE", "").lower() != "ipu":
        return
    script = shlex.join(sys.argv) if sys.argv[0].endswith(".py") else "SCRIPT.py"
    raise Error(
        f"IPUSIM_DEVICE is ipu, but {sys.executable} has imported ipusim's {package}, which only simulates. "
        f"To use the vendor's, run\n    ipusim run --device ipu {script}\n"
        "with IPUSIM_SDK_PYTHON naming a Python that has the Poplar SDK's packages, and not ipusim's."
    )
