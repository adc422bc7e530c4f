"""Settings of single tensors, as PopART stores them in a model."""

import onnx

from ipusim._enums import CommGroupType, ReplicatedTensorSharding, TensorStorage, TileSet
from ipusim._errors import Error
from ipusim._option_types import CommGroup, TensorLocation

from ._input_settings import ExchangeStrategy, InputSettings, ReplicatedStreamMode
from ._variable_settings import VariableRetrievalMode, VariableSettings

LOCATION_ATTRIBUTE = "__output_tensor_location"

_INPUT_KEYS = ("__tile_set", "__exchange_strategy", "__replicated_stream_mode")
# The vendor cannot store a stride, so the last key is ours.
_VARIABLE_KEYS = ("__comm_group_type", "__comm_group_size", "__variable_settings", "__replica_stride")


def _write(model: onnx.ModelProto, tensor: str, keys: tuple[str, ...], numbers: list[int]) -> None:
    for key, number in zip(keys, numbers, strict=False):
        model.metadata_props.add(key=f"{key}/{tensor}", value=str(number))


def _read(model: onnx.ModelProto, keys: tuple[str, ...]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for entry in model.metadata_props:
        key, _, tensor = entry.key.partition("/")
        if key in keys:
            if not entry.value.isdecimal():
                raise Error(f"the model's metadata '{entry.key}' is '{entry.value}', not a number")
            found.setdefault(tensor, [0] * len(keys))[keys.index(key)] = int(entry.value)
    return found


def store_input_settings(model: onnx.ModelProto, tensor: str, settings: InputSettings) -> None:
    choices = (settings.tileSet(), settings.exchangeStrategy(), settings.replicatedStreamMode())
    _write(model, tensor, _INPUT_KEYS, [int(choice) for choice in choices])


def input_settings(model: onnx.ModelProto) -> dict[str, InputSettings]:
    return {
        tensor: InputSettings(TileSet(tiles), ExchangeStrategy(strategy), ReplicatedStreamMode(mode))
        for tensor, (tiles, strategy, mode) in _read(model, _INPUT_KEYS).items()
    }


def store_variable_settings(model: onnx.ModelProto, tensor: str, settings: VariableSettings) -> None:
    numbers = [int(settings.getCommGroupType()), settings.getGroupSize(), int(settings.getRetrievalMode())]
    _write(
        model, tensor, _VARIABLE_KEYS, numbers + [settings.getStride()] * (not settings.isUsingCommGroup())
    )


def variable_settings(model: onnx.ModelProto) -> dict[str, VariableSettings]:
    return {
        tensor: VariableSettings(
            *((stride, size) if stride else (CommGroup(CommGroupType(kind), size),)),
            VariableRetrievalMode(mode),
        )
        for tensor, (kind, size, mode, stride) in _read(model, _VARIABLE_KEYS).items()
    }


def location_numbers(location: TensorLocation) -> list[int]:
    domain = location.shardingDomain
    choices = (location.storage, location.loadTileSet, location.storageTileSet)
    return [
        *map(int, choices),
        int(location.replicatedTensorSharding),
        int(domain.type),
        domain.replicaGroupSize,
    ]


def _location(node: onnx.NodeProto, numbers: list[int]) -> TensorLocation:
    try:
        storage, load_tiles, storage_tiles, sharding, kind, size = numbers
        return TensorLocation(
            TensorStorage(storage),
            TileSet(load_tiles),
            TileSet(storage_tiles),
            ReplicatedTensorSharding(sharding),
            CommGroup(CommGroupType(kind), size),
        )
    except ValueError:
        raise Error(f"{node.op_type} '{node.output[0]}': {numbers} is not a tensor location") from None


def tensor_locations(model: onnx.ModelProto) -> dict[str, TensorLocation]:
    """What Builder.outputTensorLocation asked for, in the main graph."""
    return {
        output: _location(node, list(attribute.ints))
        for node in model.graph.node
        for attribute in node.attribute
        if attribute.name == LOCATION_ATTRIBUTE
        for output in node.output
    }
