"""Stand-ins for compiled custom ops: registering them, and applying one."""

import ctypes
import functools
import itertools
import operator
import os
import runpy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ._callbacks import fallible
from ._errors import Error, check
from ._library import Pointer, decode, encode, ffi, lib
from ._stand_in_ops import Ops, Tensor

VARIABLE = "IPUSIM_STAND_INS"

_Build = TypeVar("_Build", bound=Callable[..., Any])

_builders: list[Callable[..., Any]] = []  # a stand-in's context is its index here
_replaced_libraries: set[str] = set()


def stand_in(
    domain: str, name: str, version: int = 1, *, library: str | None = None
) -> Callable[[_Build], _Build]:
    """Registers the decorated function in place of a compiled custom op, from this version of its domain on.

    While a program is built, it is called with `ops`, the op's inputs, and its attributes by name. It returns
    the op's results. From now on, ctypes pretends to load any file whose name is that of `library`.
    """
    if not isinstance(domain, str) or not isinstance(name, str):
        raise TypeError('a stand-in needs its op\'s domain and name: @ipusim.stand_in("com.acme", "Cube", 1)')

    def register(build: _Build) -> _Build:
        if not callable(build):
            raise TypeError(f"a stand-in is a function, not {build!r}")
        _builders.append(build)
        context = ffi.cast("void *", _builders.index(build))
        check(
            lib.ipu_stand_in_register(encode(domain), encode(name), operator.index(version), _BUILD, context)
        )
        if library is not None:
            _skip_replaced_libraries()
            _replaced_libraries.add(Path(library).name)
        return build

    return register


@functools.cache
def _skip_replaced_libraries() -> None:
    load = ctypes.CDLL.__init__

    @functools.wraps(load)
    def load_unless_replaced(self: ctypes.CDLL, name: Any, *arguments: Any, **keywords: Any) -> None:
        is_replaced = name is not None and Path(os.fsdecode(name)).name in _replaced_libraries
        load(self, None if is_replaced else name, *arguments, **keywords)  # None is the running program

    ctypes.CDLL.__init__ = load_unless_replaced  # type: ignore[method-assign]


def run_named_file() -> None:
    """Runs the file that the environment names, if any."""
    if not os.environ.get(VARIABLE):
        return
    path = Path(os.environ[VARIABLE]).absolute()
    if not path.is_file():
        raise Error(f"{VARIABLE} names '{path}', but there is no such file")
    os.environ[VARIABLE] = os.fspath(path)  # a child process may start in another folder
    runpy.run_path(os.fspath(path), run_name="ipusim_stand_ins")


def _attribute_value(attr: Pointer) -> Any:
    items = list((attr.ints or attr.reals or attr.strings)[0 : attr.count])
    if attr.strings:
        items = list(map(decode, items))
    return items if attr.is_list else items[0]


def _build(context: Pointer, graph: Pointer, op: Pointer) -> None:
    ops = Ops(graph)
    values = [lib.ipu_custom_op_input(op, index) for index in range(lib.ipu_custom_op_input_count(op))]
    attrs = itertools.takewhile(bool, (lib.ipu_custom_op_attr(op, index) for index in itertools.count()))
    try:
        returned = _builders[int(ffi.cast("size_t", context))](
            ops,
            *(Tensor(ops, value) if value else None for value in values),
            **{decode(attr.name): _attribute_value(attr) for attr in attrs},
        )
    finally:
        ops._graph = None
    results = returned if isinstance(returned, tuple | list) else [returned]
    wanted = lib.ipu_custom_op_result_count(op)
    if len(results) < wanted:
        raise Error(f"it returned {len(results)} of the op's {wanted} results")
    for index, result in enumerate(results[:wanted]):
        if not isinstance(result, Tensor):
            raise Error(f"result {index} is {result!r}, not a tensor from `ops`")
        lib.ipu_custom_op_set_result(op, index, ops._tensor(result)._value)


_BUILD = fallible("ipu_stand_in_fn", _build)


def _custom_attribute(name: str, value: Any, keep: list[Pointer]) -> dict[str, Any]:
    is_list = isinstance(value, list | tuple)
    items = list(value) if is_list else [value]
    count = len(items)
    if items and isinstance(items[0], str):
        items = [ffi.new("char[]", encode(item)) for item in items]
        keep.extend(items)
        field, data = "strings", ffi.new("const char *[]", items)
    elif items and isinstance(items[0], float):
        field, data = "reals", ffi.new("double[]", items)
    else:
        field, data = "ints", ffi.new("int64_t[]", [*items, 0])
    keep += [data, ffi.new("char[]", encode(name))]
    return {"name": keep[-1], "is_list": is_list, "count": count, field: data}


def apply_custom(
    graph: Pointer,
    op: tuple[str, str, int],
    inputs: Sequence[Pointer],
    attributes: Mapping[str, Any],
    result_count: int,
) -> list[Pointer]:
    """As ipu_apply_custom, which leaves any error in the module. `op` is the domain, name and version."""
    domain, name, version = op
    keep: list[Pointer] = []
    attrs = [_custom_attribute(key, value, keep) for key, value in attributes.items()]
    results = ffi.new("ipu_value *[]", result_count)
    lib.ipu_apply_custom(
        graph,
        encode(domain),
        encode(name),
        version,
        len(inputs),
        list(inputs),
        len(attrs),
        attrs,
        result_count,
        results,
    )
    return list(results)
