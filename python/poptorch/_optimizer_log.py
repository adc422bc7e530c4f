"""An optimizer's settings in the debug log, under the names that PopART gives them."""

import logging
from collections.abc import Mapping

from ._logging import logger
from ._optimizer_settings import Settings, Value

_NAMES = {
    "epsilon": "eps",
    "tensorflow": "useTfVariant",
    "accumulator-bits": "accumType",
    "state1-bits": "firstOrderMomentumAccumType",
    "state2-bits": "secondOrderMomentumAccumType",
}


def _describe(setting: str, value: Value, is_default: bool) -> str:
    first, *rest = setting.split("-")
    name = _NAMES.get(setting, first + "".join(word.title() for word in rest))
    if setting.endswith("-bits"):
        return f"{name}=float{value.number}" if value.number else f"{name}=the weight's"
    if is_default:
        name = f"default{name[0].upper()}{name[1:]}"
    return f"{name}={value.number:g}{' (const)' * value.is_constant}"


def log_update(settings: Settings) -> None:
    if not logger.isEnabledFor(logging.DEBUG):
        return

    def line(values: Mapping[str, Value], overridden: Mapping[str, Value]) -> str:
        parts = [_describe(setting, value, setting in overridden) for setting, value in values.items()]
        return ", ".join([settings.kind.upper(), *parts, f"maxGradNorm={settings.max_grad_norm:g}"])

    logger.debug("Updating graph optimizer with %s", line(settings.defaults, settings.groups[0]))
    for index, group in enumerate(settings.groups):
        logger.debug("Updating group %d optimizer with %s", index, line(group, {}))
