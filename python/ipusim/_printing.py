"""Tensors as text, for the ops that print them."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipusim._arrays import Array

FLOAT_FORMATS = ("auto", "fixed", "scientific", "none")


@dataclass(frozen=True)
class Printer:
    """A session calls this with each item of its stream."""

    title: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    summarise_threshold: int
    edge_items: int
    max_line_width: int
    digits: int
    float_format: str
    separator: str
    brackets: str

    def __call__(self, array: Array) -> None:
        print(self.format(array), file=sys.stderr, flush=True)

    def format(self, array: Array) -> str:
        array = array.view(np.uint8) if array.dtype.names else array  # float8 has no scale here
        is_summarised = 0 < self.summarise_threshold < array.size
        return f"{self.title}: " + self._nested(array, self._formatter(array), is_summarised, "")

    def _nested(self, array: Array, formatter: Any, is_summarised: bool, indent: str) -> str:
        """Only the innermost brackets share a line with numbers, as in Poplar's output."""
        if array.ndim < 2:
            return np.array2string(
                array,
                max_line_width=self.max_line_width or sys.maxsize,
                separator=self.separator,
                prefix=f"{indent} ",
                formatter=formatter,
                threshold=0 if is_summarised else sys.maxsize,
                edgeitems=self.edge_items,
            ).translate(str.maketrans("[]", self.brackets))
        edge, parts = self.edge_items, list[Array | None](array)
        if is_summarised and len(parts) > 2 * edge:
            parts[edge : len(parts) - edge] = [None]
        inner = f"{indent} "
        rows = ("..." if x is None else self._nested(x, formatter, is_summarised, inner) for x in parts)
        return self.brackets[0] + "".join(f"\n{inner}{row}" for row in rows) + f"\n{indent}{self.brackets[1]}"

    def _formatter(self, array: Array) -> Any:
        if self.digits == 0 or (array.dtype.kind == "f" and self.float_format == "none"):
            return {"all": str}
        return {"float_kind": self._float_writer(array)} if array.dtype.kind == "f" else None

    def _float_writer(self, array: Array) -> Callable[[float], str]:
        """Gives every element the same form and width."""
        sizes = np.abs(array[np.isfinite(array) & (array != 0)])
        least, most = (float(sizes.min()), float(sizes.max())) if sizes.size else (1.0, 1.0)
        whole_digits = len(str(int(most)))
        suits_fixed = whole_digits <= self.digits and least >= 1e-4 and most / least <= 1e3
        if self.float_format == "fixed" or (self.float_format == "auto" and suits_fixed):
            form = f".{max(self.digits - whole_digits, 0)}f"
        else:
            form = f".{self.digits - 1}e"
        width = len(format(most, form)) + bool((array < 0).any())
        return lambda element: format(float(element), form).rjust(width)
