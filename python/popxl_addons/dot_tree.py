"""Trees whose leaves have dotted names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from ipusim._errors import suggestion
from popxl_addons.utils import OrderedDict

_Leaf = TypeVar("_Leaf")
_Other = TypeVar("_Other")
_Tree = TypeVar("_Tree", bound="DotTree[Any]")


def sanitise(name: str) -> str:
    """Makes `name` fit to be one level of a key."""
    cleaned = re.sub(r"\W", "_", name)
    return f"_{cleaned}" if cleaned[:1].isdigit() else cleaned


def to_mapping(key: DotTree[_Leaf], value: DotTree[_Other]) -> dict[_Leaf, _Other]:
    """Pairs the leaves that have the same name in both trees."""
    partners = value.to_dict()
    return {leaf: partners[name] for name, leaf in key.to_dict().items() if name in partners}


def _levels(key: str | int) -> list[str]:
    levels = str(key).split(".")
    for level in levels:
        if not (level.isidentifier() or level.isnumeric()):
            raise ValueError(f"'{level}' is not a valid python identifier or a number from 0 up")
    return levels


class DotTree(Generic[_Leaf]):
    """Nested names: `tree.block[0].weight` and `tree["block.0.weight"]` are the same leaf."""

    def __init__(self, /, **kwargs: Any) -> None:
        self._map: OrderedDict[str, Any] = OrderedDict()
        for key, value in kwargs.items():
            self.insert(key, value)

    @classmethod
    def from_dict(cls: type[_Tree], d: Mapping[Any, Any]) -> _Tree:
        """Nests the values by their dotted keys."""
        root = cls()
        for key, value in d.items():
            *path, last = _levels(key)
            tree = root
            for level in path:
                if not isinstance(tree._map.get(level), DotTree):
                    tree.insert(level, cls())
                tree = tree._map[level]
            tree.insert(last, value)
        return root

    @classmethod
    def pack(cls: type[_Tree], keys: Iterable[str | int], values: Iterable[Any]) -> _Tree:
        """The inverse of `unpack`."""
        return cls.from_dict(dict(zip(keys, values, strict=False)))

    def unpack(self) -> tuple[list[str], list[_Leaf]]:
        """The dotted names in alphabetical order, and their leaves."""
        leaves = self.to_dict()
        names = sorted(leaves)
        return names, [leaves[name] for name in names]

    def to_dict(self) -> OrderedDict[str, _Leaf]:
        """The leaves by dotted name, in the order of insertion."""
        return OrderedDict(self._walk(""))

    def to_mapping(self, values: DotTree[_Other]) -> dict[_Leaf, _Other]:
        """Pairs each leaf with its namesake in `values`, if it has one."""
        return to_mapping(self, values)

    def get(self, key: str | int) -> Any:
        """A leaf or a subtree. A negative integer counts back from the highest numbered child."""
        if isinstance(key, int) and key < 0:
            key += 1 + max((int(name) for name in self._map if name.isnumeric()), default=0)
        found: Any = self
        for level in str(key).split("."):
            if not isinstance(found, DotTree):
                raise KeyError(f"Key does not exist: {key}. What stands before '{level}' is a leaf")
            if level not in found._map:
                hint = suggestion(level, found._map)
                raise KeyError(f"Key does not exist: {level}. Available keys: {found.keys()}{hint}")
            found = found._map[level]
        return found

    __getitem__ = get

    def __getattr__(self, key: str) -> Any:
        children = self.__dict__.get("_map", {})  # absent while being copied or unpickled
        if key.partition(".")[0] in children and key in self:
            return self.get(key)
        hint = suggestion(key, children)
        raise AttributeError(f"No attribute '{key}'. Available keys: {list(children)}{hint}")

    def __contains__(self, key: str | int) -> bool:
        try:
            self.get(key)
        except KeyError:
            return False
        return True

    def insert(self, key: str | int, value: Any, overwrite: bool = False) -> None:
        """Adds a leaf or a subtree. The first level of `key` must be new, unless `overwrite` is set."""
        first, *rest = _levels(key)
        if first in self._map and not overwrite:
            raise ValueError(f"'{first}' already exists")
        if rest:
            # The old branch may belong to other trees too.
            old = self._map.get(first)
            branch = old.copy() if isinstance(old, DotTree) else type(self)()
            branch.insert(".".join(rest), value, overwrite)
            value = branch
        self._map[first] = value

    def update(self, values: DotTree[_Leaf], overwrite: bool = False) -> None:
        """Inserts a copy of each child of `values`."""
        for key, child in values.copy()._map.items():
            self.insert(key, child, overwrite)

    def pop(self, key: str) -> Any:
        """Removes and returns a leaf or a subtree."""
        path, _, last = str(key).rpartition(".")
        return (self.get(path) if path else self)._map.pop(last)

    def copy(self: _Tree) -> _Tree:
        """New branches with the same leaves."""
        return self._with_leaves(lambda leaf: leaf)

    def map(self: _Tree, fn: Callable[[Any], Any]) -> _Tree:
        """A tree of `fn(leaf)`."""
        return self.from_dict({name: fn(leaf) for name, leaf in self._walk("")})

    def filter_keys(self: _Tree, keys: Iterable[str | int]) -> _Tree:
        """A tree of just these leaves and subtrees."""
        wanted = list(keys)
        if len(set(wanted)) < len(wanted):
            raise ValueError(f"`keys` cannot contain duplicate values: {wanted}")
        chosen = type(self)()
        for key in wanted:
            chosen.insert(key, self.get(key), overwrite=True)
        return chosen

    def keys(self) -> list[str]:
        return [*self._map]

    def values(self) -> list[Any]:
        return [*self._map.values()]

    def keys_flat(self) -> list[str]:
        return [name for name, _ in self._walk("")]

    def values_flat(self) -> list[_Leaf]:
        return [leaf for _, leaf in self._walk("")]

    def len(self) -> int:
        return len(self._map)

    def len_flat(self) -> int:
        return len(self.keys_flat())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.to_dict()})"

    def _walk(self, prefix: str) -> Iterator[tuple[str, _Leaf]]:
        for key, child in self._map.items():
            if isinstance(child, DotTree):
                yield from child._walk(f"{prefix}{key}.")
            else:
                yield prefix + key, child

    def _with_leaves(self: _Tree, replace: Callable[[Any], Any]) -> _Tree:
        """Unlike `map`, keeps the branches that have no leaves."""
        tree = type(self)()
        for key, child in self._map.items():
            tree._map[key] = child._with_leaves(replace) if isinstance(child, DotTree) else replace(child)
        return tree

    def _clear(self) -> None:
        """Drops the leaves and keeps the branches. The vendor's tutorials call it."""
        self._map = OrderedDict(
            (key, child) for key, child in self._map.items() if isinstance(child, DotTree)
        )
        for branch in self._map.values():
            branch._clear()
