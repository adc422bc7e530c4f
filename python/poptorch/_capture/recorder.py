"""Sees each ATen op of a forward pass, before autograd has split it, and has a rule record it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode

from ipusim._library import encode, lib

from .._errors import Error
from .._logging import logger
from . import dtypes, portability, schemas, shapes
from .builder import Builder
from .rules import LOWERINGS, REWRITES, Rule, Unsupported, aten
from .tensors import tensors, value_of
from .values import Value, apply, full

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_MOST_REPEATS = 4  # of one op among its own parts, before PyTorch's decompositions are taken to be circular
_TYPED_BY_OUT = ("cumprod", "cumsum", "nansum", "prod", "sum")  # they compute in the dtype of `out`

Args = Sequence[Any]
Keywords = Mapping[str, Any]


def _map(function: Callable[[torch.Tensor], Any], item: Any) -> Any:
    if isinstance(item, torch.Tensor):
        return function(item)
    if isinstance(item, list | tuple) and not isinstance(item, torch.Size):
        return [_map(function, part) for part in item]
    if isinstance(item, dict):
        return {key: _map(function, part) for key, part in item.items()}
    return dtypes.as_captured(item) if isinstance(item, torch.dtype) else item


def _leaves(item: Any) -> list[Any]:
    return [leaf for part in item for leaf in _leaves(part)] if isinstance(item, list | tuple) else [item]


def _tensors_in(item: Any) -> list[torch.Tensor]:
    return [leaf for leaf in _leaves(item) if isinstance(leaf, torch.Tensor)]


def _is_widening(op: OpOverload, args: Args, keywords: Keywords) -> bool:
    """`x.double()` stays float32, but must not share its storage with `x`."""
    return op.overloadpacket is aten.to and any(item is torch.float64 for item in [*args, *keywords.values()])


def stops_gradients() -> bool:
    # The forward of a custom autograd.Function has both modes off. Its gradient is that of its ops.
    return not torch.is_grad_enabled() and (
        torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()
    )


class Recorder(TorchDispatchMode):
    def __init__(self, builder: Builder) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._builder = builder
        self._open: list[OpOverload] = []
        self.unsupported: dict[str, str] = {}  # the first line that uses each

    def __torch_dispatch__(
        self, op: OpOverload, _types: object, args: Args = (), keywords: Keywords | None = None
    ) -> Any:
        keywords = keywords or {}
        if op.namespace in ("prim", "profiler"):  # questions about a tensor, and timing marks
            return op(*args, **keywords)
        with self._builder.op(schemas.name_of(op)):
            if op in (aten.lift_fresh.default, aten.lift_fresh_copy.default):
                return args[0] if isinstance(args[0], FakeTensor) else tensors().adopt(args[0])
            if schemas.writes_first(op) and not all(map(tensors().is_writable, _tensors_in(args[0]))):
                return self._write_on_host(op, args, keywords)
            if not self._open and portability.is_missing_on_hardware(op):
                self._note_unportable(op, args)
            self._open.append(op)
            try:
                result = self._record(op, _map(tensors().fake, args), _map(tensors().fake, keywords))
            finally:
                self._open.pop()
            if _is_widening(op, args, keywords) and result is args[0]:
                result = self._record(aten.clone.default, [result], {})
            if self._builder.is_training and not self._open:
                self._follow_loss(op, args, result)
            if not self._open and not op._schema.is_mutable:
                for tensor in _tensors_in(result):
                    self._builder.name(value_of(tensor).pointer, schemas.name_of(op))
            return result

    def _follow_loss(self, op: OpOverload, args: Args, result: Any) -> None:
        after_loss = self._builder.after_loss
        if schemas.is_loss(op):
            loss = _tensors_in(result)[0]
            after_loss.note_loss(tensors().bind(loss, apply("identity", value_of(loss), loss=True)))
        else:
            after_loss.note_op(schemas.name_of(op), _tensors_in(args), result, self._builder.user_line)

    def _note_unportable(self, op: OpOverload, args: Args) -> None:
        """The vendor works out on the host what follows from constants."""
        given = (value_of(tensors().fake(tensor)) for tensor in _tensors_in(args))
        if any(value.known() is None for value in given):
            lib.ipu_module_note_unportable(
                self._builder.module, encode(f"PopTorch has no {schemas.name_of(op)}")
            )

    def _write_on_host(self, op: OpOverload, args: Args, keywords: Keywords) -> Any:
        problem = (
            f"{self._builder.user_line()}: forward writes to a tensor that stays on the host{{}}. "
            "To keep it on the IPU from call to call, register it as a buffer."
        )
        if any(map(tensors().is_writable, _tensors_in([args, list(keywords.values())]))):
            raise Error(problem.format(", with data from the IPU"))
        logger.warning(problem.format(", which happens only once, when it is compiled"))
        return op(*args, **keywords)

    def _record(self, op: OpOverload, args: Args, keywords: Keywords) -> Any:
        try:
            if op in REWRITES:
                with self:
                    result = REWRITES[op](*schemas.with_defaults(op, args, keywords))
                if result is not NotImplemented:
                    return result
            if op in LOWERINGS:
                return self._lower(op, LOWERINGS[op], args, keywords)
            if self._open.count(op) > _MOST_REPEATS:
                raise Unsupported
            if twin := schemas.pure_twin(op):
                return self._write_twin(op, twin, args, keywords)
            return self._decompose(op, args, keywords)
        except Unsupported as reason:
            return self._pass_over(op, args, keywords, str(reason))

    def _decompose(self, op: OpOverload, args: Args, keywords: Keywords) -> Any:
        result = NotImplemented
        with self:
            if torch._C._dispatch_has_kernel_for_dispatch_key(op._name, _COMPOSITE):
                result = op._op_dk(_COMPOSITE, *args, **keywords)
            elif op in decomposition_table:
                result = decomposition_table[op](*args, **keywords)
        if result is NotImplemented:
            raise Unsupported
        return result

    def _pass_over(self, op: OpOverload, args: Args, keywords: Keywords, reason: str) -> Any:
        """Goes on with zeros, so that one error can list every op that is missing."""
        label = f"{op.namespace}::{schemas.name_of(op)} {reason}".strip()
        if self._open[0].overloadpacket is not op.overloadpacket:
            label = f"{self._open[0].namespace}::{schemas.name_of(self._open[0])}, which needs {label}"
        try:
            out = shapes.infer(op, args, keywords)
        except Error:
            raise
        except Exception:
            self.unsupported.setdefault(label, self._builder.user_line())
            raise
        self.unsupported.setdefault(label, self._builder.user_line())
        for tensor in _tensors_in(out):
            tensors().bind(
                tensor, full(tensor.shape, 0, torch.float32 if tensor.is_complex() else tensor.dtype)
            )
        return out

    def _lower(self, op: OpOverload, rule: Rule, args: Args, keywords: Keywords) -> Any:
        args, keywords = (args, keywords) if rule.infer is None else schemas.with_defaults(op, args, keywords)
        out = shapes.infer(rule.infer or op, args, keywords)
        given = _tensors_in([args, list(keywords.values())])
        if not op._schema.is_mutable and any(out is tensor for tensor in given):
            return out  # as from dropout outside training
        shared = {tensor.untyped_storage()._cdata for tensor in given}
        is_view = [tensor.untyped_storage()._cdata in shared for tensor in _tensors_in(out)]
        positional, named = _map(value_of, schemas.with_defaults(op, args, keywords))
        if schemas.writes_first(op) and self._builder.is_training and stops_gradients():
            with self._builder.making_views():
                positional[0] = apply("detach", positional[0])
        with self._builder.making_views(any(is_view) and not op._schema.is_mutable):
            result = rule([out, *positional], named)
            if op._schema.is_mutable or not is_view:
                return out if is_view else result
            taken = [] if any(is_view) else [value_of(tensor) for tensor in given]
            values = [value for value in _leaves(result) if isinstance(value, Value)]
            for tensor, value in zip(_tensors_in(out), values, strict=True):
                taken.append(self._finish(tensor, value, [] if any(is_view) else taken))
                tensors().bind(tensor, taken[-1])
        return out

    def _finish(self, out: torch.Tensor, value: Value, taken: Sequence[Value]) -> Value:
        """Gives a result its type, and storage of its own unless it is a view."""
        value = value.to(out.dtype)
        value = value.reshape(out.shape) if value.size == out.numel() else value.broadcast(out.shape)
        if self._builder.is_training and stops_gradients() and value.dtype.is_floating_point:
            return apply("detach", value)
        return apply("identity", value) if any(value.storage is other.storage for other in taken) else value

    def _write_twin(self, op: OpOverload, twin: OpOverload, args: Args, keywords: Keywords) -> Any:
        names = schemas.out_names(op)
        targets = [keywords[name] for name in names] or [args[0]]
        options = {name: item for name, item in keywords.items() if name not in names}
        if names and schemas.name_of(op) in _TYPED_BY_OUT and options.get("dtype") is None:
            options["dtype"] = targets[0].dtype
        with self:
            results = twin(*args, **options)
        if torch.Tag.inplace_view in op.tags:
            return tensors().bind(shapes.infer(op, args, keywords), value_of(results))
        for target, result in zip(_tensors_in(targets), _tensors_in(results), strict=True):
            if not torch.can_cast(result.dtype, target.dtype):
                raise RuntimeError(
                    f"result type {result.dtype} can't be cast to the desired output type {target.dtype}"
                )
            if names and target.shape != result.shape:
                shapes.infer(aten.resize_.default, [target, result.shape], {})
                tensors().bind(target, value_of(result).to(target.dtype))
                continue
            with self:
                aten.copy_.default(target, result)
        return None if not op._schema.returns else targets[0] if len(targets) == 1 else tuple(targets)
