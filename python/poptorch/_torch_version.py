"""Capture rests on private parts of PyTorch, so importing this checks its version."""

import re
import warnings

_OLDEST, _NEWEST = (2, 13), (2, 13)
_ADVICE = "Install the tested one with the extra `torch` of ipusim, or with: pip install 'torch==2.13.*'"


def check(version: str) -> None:
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if release < _OLDEST:
        raise ImportError(f"ipusim's poptorch cannot run on PyTorch {version}, which is too old. {_ADVICE}")
    if release > _NEWEST:
        warnings.warn(f"ipusim's poptorch has not been tested on PyTorch {version}. {_ADVICE}", stacklevel=2)


try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(f"poptorch needs PyTorch. {_ADVICE}", name="torch") from None
check(torch.__version__)
