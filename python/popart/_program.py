"""From a model, its data flow and its options to a schedule's program."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
import onnx

from ipusim import _compile, _gradient_options, _option_rules, _synthetic, _translate
from ipusim._arrays import Array, check_fits
from ipusim._devices import DeviceInfo
from ipusim._errors import Error, check, create, popart_runtime_error, suggestion
from ipusim._library import Pointer, encode, lib
from ipusim._log import get_logger
from ipusim._options import Options
from ipusim._patterns import Patterns
from ipusim._schedule import Kept, Role, Schedule, TensorType
from ipusim._session import Session, Stream
from ipusim._session_options import SessionOptions

from . import _metadata, _stream_rules
from ._data_flow import AnchorReturnTypeId, DataFlow, InputShapeInfo
from ._input_settings import ReplicatedStreamMode
from ._optimizers import Optimizer
from ._patterns import check_exclusions
from ._printing import connect_printers
from ._step_io import Port, Ports
from ._stored_model import StoredModel

_HANDLED = ("createImplicitPipeliningFwdOnlyProgram", "groupNormStridedChannelGrouping")
_ANCHOR_KINDS = {
    AnchorReturnTypeId.All: lib.IPU_ANCHOR_ALL,
    AnchorReturnTypeId.EveryN: lib.IPU_ANCHOR_EVERY_N,
    AnchorReturnTypeId.Final: lib.IPU_ANCHOR_FINAL,
    AnchorReturnTypeId.Sum: lib.IPU_ANCHOR_SUM,
}


def _shape_of(value: onnx.ValueInfoProto, stated: InputShapeInfo) -> list[int]:
    if stated.has(value.name):
        return list(stated.get(value.name).shape())
    if not value.type.tensor_type.HasField("shape"):
        raise Error(
            f"Could not find tensor {value.name} in InputShapeInfo, "
            "but no shape is specified in the onnx model"
        )
    dims = [
        d.dim_value if d.HasField("dim_value") else d.dim_param or "?"
        for d in value.type.tensor_type.shape.dim
    ]
    for dim in dims:
        if isinstance(dim, str) or dim < 0:
            raise Error(
                f"Input tensor '{value.name}' must be specified in InputShapeInfo, as it has shape "
                f"[{', '.join(map(str, dims))}], which uses an unknown value '{dim}'."
            )
    return [int(dim) for dim in dims]


def _warn_of_strangers(source: str, given: Iterable[str], kind: str, known: Collection[str]) -> None:
    """PopART ignores settings for a name that it lacks, so programs that give them must still run."""
    for name in sorted(set(given).difference(known)):
        hint = suggestion(name, sorted(known))
        get_logger().warn(f"{source} has no effect on '{name}', which is not {kind} of the model{hint}")


class Program:
    """It trains if it has a loss. Nothing is compiled yet."""

    def __init__(
        self,
        model: StoredModel,
        flow: DataFlow,
        device: DeviceInfo,
        shapes: InputShapeInfo,
        patterns: Patterns,
        given: SessionOptions,
        loss: str | None = None,
        optimizer: Optimizer | None = None,
    ) -> None:
        self.model, self.flow, self.given = model, flow, given
        self.replicas, self.total_replicas = _translate.replicas_of(given), given.getGlobalReplicationFactor()
        if loss is None and not flow.nAnchors():
            raise Error("User must specify an anchor tensor when doing inference.")
        inputs = [value for value in model.proto.graph.input if value.name not in model.tensors]
        names = [value.name for value in inputs]
        _warn_of_strangers("InputShapeInfo", shapes._infos.keys() - model.tensors, "an input", names)
        self.input_shapes = {value.name: _shape_of(value, shapes) for value in inputs}
        self._inputs = _metadata.input_settings(model.proto)
        self.variables = _metadata.variable_settings(model.proto)
        check_exclusions(model.proto)
        self.options = self._translate_options(loss is not None, device, patterns)
        self.groups = dict(self._find_groups())
        self.loss = loss
        self._purpose = lib.IPU_ONNX_FROZEN if given.constantWeights else lib.IPU_ONNX_INFERENCE
        self.schedule = self._start_schedule()
        if loss is not None and optimizer:
            self._purpose = lib.IPU_ONNX_TRAINING
            self.schedule.set_loss(loss)
            optimizer._apply(self.schedule.handle)
        _gradient_options.set_up(self.schedule, given)
        self._build(flow.anchors())
        _gradient_options.check_tracked(self.schedule, given)
        if optimizer:
            weights = self.schedule.with_roles(Role.WEIGHT)
            if weights and not any(self.schedule.type_of(f"Gradient___{w.name}") for w in weights):
                get_logger().warn(f"No gradient of the loss '{loss}' reaches a weight, so nothing is trained")
            _warn_of_strangers("insertSpecific", optimizer._specifics, "a weight", model.tensors)
        tensors = {*self.schedule.tensor_names(), *self.schedule.kept, *model.tensors}
        _warn_of_strangers(
            "tensorLocationSettingsOverride", given.tensorLocationSettingsOverride, "a tensor", tensors
        )

    def forward_pass(self) -> "Program":
        """A program of its own, without the backward pass or its anchors."""
        other = copy.copy(self)
        other.loss, other.schedule = None, self._start_schedule()
        made = {name for node in self.model.proto.graph.node for name in node.output}
        other._build(made.union(self.input_shapes, self.model.tensors).intersection(self.flow.anchors()))
        return other

    def _start_schedule(self) -> Schedule:
        schedule = Schedule()
        schedule.set("strict-placement", True)
        _translate.set_up(schedule, self.given, self._ipus, _metadata.tensor_locations(self.model.proto))
        schedule.set("batches", self.flow.batchesPerStep(), source="batchesPerStep")
        return schedule

    def _translate_options(self, is_training: bool, device: DeviceInfo, patterns: Patterns) -> Options:
        streams: list[_stream_rules.StreamSettings] = [
            *map(self.flow.art, self.flow.anchors()),
            *self._inputs.values(),
        ]
        for reason in (
            *_option_rules.objections(self.given, is_training),
            *_stream_rules.objections(self.given, streams),
        ):
            raise Error(reason)
        self._ipus = _translate.ipus_of_replica(self.given, device)
        options = _translate.options_for(self.given, device, self._ipus, patterns, _HANDLED)
        for detail in _stream_rules.unmodelled(streams):
            _compile.note(options, "schedule", detail)
        return options

    def _find_groups(self) -> Iterator[tuple[str, list[int]]]:
        for name, settings in self.variables.items():
            groups = settings.groups(self.total_replicas)
            numbers = {replica: number for number, group in enumerate(groups) for replica in group}
            if len(groups) > 1:
                yield name, [numbers[replica] for replica in range(self.total_replicas)]

    def _import(self, handle: Pointer) -> Pointer:
        check(lib.ipu_onnx_set_replicas(handle, self.total_replicas))
        lib.ipu_onnx_set_strided_groups(handle, bool(self.given.groupNormStridedChannelGrouping))
        for name, shape in self.input_shapes.items():
            check(lib.ipu_onnx_set_shape(handle, encode(name), len(shape), shape))
        for name, numbers in self.groups.items():
            check(lib.ipu_onnx_group_initializer(handle, encode(name), max(numbers) + 1))
            self.schedule.set("groups", numbers, name)
        return create("ipu_module", lib.ipu_onnx_import_forward, handle, self._purpose)

    def _build(self, anchors: Iterable[str]) -> None:
        for name in sorted(anchors):
            kind = self.flow.art(name)
            self.schedule.add_anchor(name, _ANCHOR_KINDS[kind.id()], kind._period)
        handle = self.model.parse()
        self.schedule.build(self._import(handle), self.options, handle)
        for name in self.model.state:
            if name in self.schedule.kept:
                value, dtype = self.model.value_of(name), self.schedule.kept[name].type.dtype
                self.reset(name, value.astype(dtype) if value.dtype.kind == dtype.kind == "f" else value)
        _synthetic.fill_inputs(self.schedule, self.given.syntheticDataMode)

    def load(self) -> Session:
        return _compile.load(
            self.schedule.program, self.options, self.schedule.source(lib.IPU_FRONT_END_POPART)
        )

    def reset(self, name: str, value: Array) -> None:
        """Gives a kept tensor, on the host, a value that was saved."""
        kept = self.schedule.kept[name]
        self.check_saved(kept, value)
        kept.host[...] = value.view(kept.type.dtype) if kept.type.dtype.names else value

    def check_saved(self, kept: Kept, value: Array) -> None:
        declared = self.model.tensors.get(kept.name)
        dtype = (
            onnx.helper.tensor_dtype_to_np_dtype(declared.data_type)
            if declared and kept.role is Role.WEIGHT
            else None
        )
        expected = as_saved(kept)
        if value.shape != expected.shape or value.dtype not in (expected.dtype, dtype or expected.dtype):
            raise popart_runtime_error(
                f"Trying to reset weights using tensor with non matching tensor info. Tensor ID: {kept.name}"
                f"\nIt is {expected.dtype} {expected.shape} here, but {value.dtype} {value.shape} there."
            )
        check_fits(f"the saved value of '{kept.name}'", value, expected.dtype)

    def anchor_steps(self, name: str) -> tuple[int, int]:
        """For how many batches, and micro-batches in each, a replica returns the anchor."""
        kind = self.flow.art(name)
        if kind.id() in (AnchorReturnTypeId.Final, AnchorReturnTypeId.Sum):
            return 1, 1
        return self.flow.batchesPerStep() // kind._period, self.given.accumulationFactor

    def ports(self, session: Session) -> Ports:
        streams: Mapping[tuple[str, bool], Stream] = {k: s for k, s in session.streams.items() if s.is_used}
        steps = self.flow.batchesPerStep() * self.given.accumulationFactor
        inputs, anchors = {}, {}
        for name, shape in self.input_shapes.items():
            mode = self._inputs[name].replicatedStreamMode() if name in self._inputs else None
            sources = 1 if mode is ReplicatedStreamMode.Broadcast else self.replicas
            inputs[name] = Port(streams.get((name, False)), tuple(shape), steps, sources)
        for name in self.flow.anchors():
            count = int(np.prod(self.anchor_steps(name)))
            if found := self.schedule.type_of(name):
                anchors[name] = Port(streams.get((name, True)), found.shape, count, self.replicas)
        connect_printers(session, self.model.proto)
        absent = frozenset(self.flow.anchors() - anchors.keys())
        return Ports(session, self.replicas, inputs, anchors, absent, frozenset(self.model.tensors))

    def type_of(self, name: str) -> TensorType:
        found = self.schedule.type_of(name)
        if found is None:
            hint = suggestion(name, self.schedule.tensor_names())
            raise Error(f"No Ir::Tensor with TensorId '{name}' in the session's program{hint}")
        return found


def as_saved(kept: Kept) -> Array:
    """The host's value, with an axis for the groups of replicas only if there are several."""
    return kept.host if len(kept.host) > 1 else kept.host[0, ...]
