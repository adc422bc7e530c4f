"""Trees of replica groupings, and the parts of a grouping that lie in one instance or link domain."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable

import popxl
from popxl import ReplicaGrouping
from popxl_addons.dot_tree import DotTree

_LARGEST_LINK_DOMAIN = 64


class NamedReplicaGrouping(DotTree[ReplicaGrouping]):
    """A tree of replica groupings."""

    @classmethod
    def build_groups(cls, names: Iterable[str], value: ReplicaGrouping) -> NamedReplicaGrouping:
        """Gives every name the same grouping."""
        return cls.from_dict(dict.fromkeys(names, value))


def fill_none_group(rg: ReplicaGrouping | None, none_value: ReplicaGrouping) -> ReplicaGrouping:
    return none_value if rg is None else rg


def _or_all_replicas(grouping: ReplicaGrouping | None) -> ReplicaGrouping:
    return popxl.gcg().ir.replica_grouping() if grouping is None else grouping


def _exceeds(grouping: ReplicaGrouping, replica_count: int) -> bool:
    return bool(grouping.stride * grouping.group_size > replica_count)


def _confine(grouping: ReplicaGrouping, replica_count: int, place: str) -> ReplicaGrouping:
    if not grouping.is_const:
        return _confine(grouping.const_rg, replica_count, place)
    if not _exceeds(grouping, replica_count):
        return grouping
    if grouping.stride > replica_count:
        raise ValueError(f"A stride of {grouping.stride} does not fit in {place} of {replica_count} replicas")
    return popxl.gcg().ir.replica_grouping(grouping.stride, replica_count // grouping.stride)


def is_cross_instance(replica_grouping: ReplicaGrouping) -> bool:
    return _exceeds(replica_grouping, popxl.gcg().ir.instance_replication_factor)


def get_instance_replica_grouping(replica_grouping: ReplicaGrouping | None = None) -> ReplicaGrouping:
    """Cuts the groups at the borders between instances."""
    return _confine(
        _or_all_replicas(replica_grouping), popxl.gcg().ir.instance_replication_factor, "an instance"
    )


def get_ild_size_from_popdist() -> int:
    """The size of an IPU link domain: `ipuLinkDomainSize` in POPLAR_TARGET_OPTIONS, or as large as can be."""
    options = json.loads(os.environ.get("POPLAR_TARGET_OPTIONS") or "{}")
    return int(
        options.get("ipuLinkDomainSize") or min(_LARGEST_LINK_DOMAIN, popxl.gcg().ir.replication_factor)
    )


def is_cross_ild(replica_grouping: ReplicaGrouping) -> bool:
    return _exceeds(replica_grouping, get_ild_size_from_popdist())


def get_ild_replica_grouping(replica_grouping: ReplicaGrouping | None = None) -> ReplicaGrouping:
    """Cuts the groups at the borders between IPU link domains."""
    return _confine(_or_all_replicas(replica_grouping), get_ild_size_from_popdist(), "an IPU link domain")
