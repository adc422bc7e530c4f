"""PyTorch's optimizers with the IPU's extra settings, and LAMB. docs/poptorch-optimizers.md describes them.

An argument that is given can be changed after compiling. One that is left as None is a constant, with
PyTorch's default.
"""

import math as _math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from ._logging import logger as _logger
from ._optimizer_base import Optimizer, VariableAttributes
from ._optimizer_cpu import adam_step as _adam_step

__all__ = ["LAMB", "SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "VariableAttributes"]

_MOMENT_TYPES = {
    "accum_type": torch.float32,
    "first_order_momentum_accum_type": torch.float32,
    "second_order_momentum_accum_type": torch.float32,
}
_ADAM_KEYS = "lr betas eps weight_decay amsgrad foreach maximize capturable differentiable fused"


def _given(arguments: Mapping[str, Any], keys: str) -> dict[str, Any]:
    return {key: arguments[key] for key in keys.split() if arguments[key] is not None}


class SGD(Optimizer, torch.optim.SGD):
    """Gradient descent. With `use_combined_accum`, gradients accumulate in the velocity to save memory."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float,
        momentum: float | None = None,
        dampening: float | None = None,
        weight_decay: float | None = None,
        nesterov: bool | None = None,
        maximize: bool | None = None,
        foreach: bool | None = None,
        differentiable: bool | None = None,
        loss_scaling: float | None = None,
        velocity_scaling: float | None = None,
        use_combined_accum: bool | None = None,
        accum_type: torch.dtype | None = None,
        velocity_accum_type: torch.dtype | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        arguments = dict(locals())
        keys = "lr momentum dampening weight_decay nesterov maximize foreach differentiable"
        super().__init__(params, **_given(arguments, keys))
        if use_combined_accum:
            self.defaults["velocity_scaling"] = 1.0 if velocity_scaling is None else velocity_scaling
            for group in self.param_groups:
                group.setdefault("velocity_scaling", self.defaults["velocity_scaling"])
        elif velocity_scaling is not None:
            _logger.warning("velocity_scaling value ignored: it applies only with use_combined_accum=True.")
        self._set_up(
            arguments,
            use_combined_accum=False,
            accum_type=torch.float32,
            velocity_accum_type=torch.float32,
            max_grad_norm=_math.inf,
        )


class Adam(Optimizer, torch.optim.Adam):
    """Adam, whose weight decay is added to the gradient."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | None = None,
        betas: tuple[float, float] | None = None,
        eps: float | None = None,
        weight_decay: float | None = None,
        amsgrad: bool | None = None,
        foreach: bool | None = None,
        maximize: bool | None = None,
        capturable: bool | None = None,
        differentiable: bool | None = None,
        fused: bool | None = None,
        loss_scaling: float | None = None,
        accum_type: torch.dtype | None = None,
        first_order_momentum_accum_type: torch.dtype | None = None,
        second_order_momentum_accum_type: torch.dtype | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        arguments = dict(locals())
        super().__init__(params, **_given(arguments, _ADAM_KEYS))
        self._set_up(arguments, **_MOMENT_TYPES, max_grad_norm=_math.inf)


class AdamW(Optimizer, torch.optim.AdamW):
    """Adam, with a weight decay that bypasses the moments."""

    bias_correction: bool

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | None = None,
        betas: tuple[float, float] | None = None,
        eps: float | None = None,
        weight_decay: float | None = None,
        amsgrad: bool | None = None,
        maximize: bool | None = None,
        foreach: bool | None = None,
        capturable: bool | None = None,
        differentiable: bool | None = None,
        fused: bool | None = None,
        loss_scaling: float | None = None,
        bias_correction: bool | None = None,
        accum_type: torch.dtype | None = None,
        first_order_momentum_accum_type: torch.dtype | None = None,
        second_order_momentum_accum_type: torch.dtype | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        arguments = dict(locals())
        super().__init__(params, **_given(arguments, _ADAM_KEYS))
        self._set_up(arguments, **_MOMENT_TYPES, bias_correction=True, max_grad_norm=_math.inf)

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Runs on the CPU."""
        if not self.bias_correction:
            return _adam_step(self, closure, False)
        step: Any = torch.optim.AdamW.step
        # PyTorch wraps each class's step to run the hooks, which have run for this one.
        return (step.__wrapped__ if getattr(step, "hooked", False) else step)(self, closure)


class RMSprop(Optimizer, torch.optim.RMSprop):
    """RMSprop, as in PyTorch, or as in TensorFlow with `use_tf_variant`."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | None = None,
        alpha: float | None = None,
        eps: float | None = None,
        weight_decay: float | None = None,
        momentum: float | None = None,
        centered: bool | None = None,
        foreach: bool | None = None,
        maximize: bool | None = None,
        differentiable: bool | None = None,
        loss_scaling: float | None = None,
        accum_type: torch.dtype | None = None,
        first_order_momentum_accum_type: torch.dtype | None = None,
        second_order_momentum_accum_type: torch.dtype | None = None,
        use_tf_variant: bool | None = None,
    ) -> None:
        arguments = dict(locals())
        keys = "lr alpha eps weight_decay momentum centered foreach maximize differentiable"
        super().__init__(params, **_given(arguments, keys))
        self._set_up(arguments, **_MOMENT_TYPES, use_tf_variant=False)


class LAMB(Optimizer, torch.optim.Optimizer):
    """AdamW, with each weight's step scaled to the weight's norm, or to `max_weight_norm` if that is less."""

    bias_correction: bool

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | None = None,
        betas: tuple[float, float] | None = None,
        eps: float | None = None,
        weight_decay: float | None = None,
        bias_correction: bool | None = None,
        loss_scaling: float | None = None,
        max_weight_norm: float | None = None,
        accum_type: torch.dtype | None = None,
        first_order_momentum_accum_type: torch.dtype | None = None,
        second_order_momentum_accum_type: torch.dtype | None = None,
    ) -> None:
        arguments = dict(locals())
        usual = {
            "lr": 1e-3,
            "betas": (0.9, 0.999),
            "eps": 1e-8,
            "weight_decay": 1e-2,
            "max_weight_norm": 65500.0,
        }
        super().__init__(params, usual | _given(arguments, " ".join(usual)))
        self._set_up(
            arguments, **_MOMENT_TYPES, bias_correction=True, max_weight_norm=usual["max_weight_norm"]
        )

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Runs on the CPU."""
        return _adam_step(self, closure, self.bias_correction)
