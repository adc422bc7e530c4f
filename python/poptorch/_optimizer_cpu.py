"""Steps on the CPU for the optimizers that PyTorch lacks, for programs that also run without an IPU."""

from collections.abc import Callable

import torch


def adam_step(
    optimizer: torch.optim.Optimizer, closure: Callable[[], float] | None, corrects_bias: bool
) -> float | None:
    """AdamW's step, which is LAMB's in a group that has a `max_weight_norm`."""
    with torch.enable_grad():
        loss = closure() if closure else None
    for group in optimizer.param_groups:
        if group.get("amsgrad"):
            raise ValueError("Only non-amsgrad Adam/AdamW optimizers are supported.")
        for parameter in group["params"]:
            if parameter.grad is None:
                continue
            weight, gradient = parameter.detach(), parameter.grad.detach()
            gradient = -gradient if group.get("maximize") else gradient
            state = optimizer.state[parameter]
            state["step"] = state.get("step", 0) + 1
            moments = []
            for power, key in enumerate(("exp_avg", "exp_avg_sq"), 1):
                beta = group["betas"][power - 1]
                state[key] = beta * state.get(key, 0) + (1 - beta) * gradient**power
                moments.append(state[key] / (1 - beta ** state["step"]) if corrects_bias else state[key])
            step = moments[0] / (moments[1].sqrt() + group["eps"]) + group["weight_decay"] * weight
            if "max_weight_norm" in group:
                size, length = weight.norm().clamp(max=group["max_weight_norm"]), step.norm()
                step *= size / length if size and length else 1
            weight -= group["lr"] * step
    return loss
