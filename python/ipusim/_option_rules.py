"""PopART's own rules for combining options, and the details of its schedule that ipusim does not follow."""

import operator
from collections.abc import Iterator

from ._enums import (
    BatchSerializationMethod,
    BatchSerializationTransformContext,
)
from ._session_options import SessionOptions

_UNMODELLED_DETAILS = (
    "batchSerializationSettings.batchSchedule",
    "batchSerializationSettings.method",
    "batchSerializationSettings.transformContext",
    "executionPhaseSettings.accumulatorIOSchedule",
    "executionPhaseSettings.activationIOSchedule",
    "executionPhaseSettings.optimizerStateIOSchedule",
    "executionPhaseSettings.schedule",
    "executionPhaseSettings.weightIOSchedule",
    *(
        f"{kind}TensorLocationSettings.location.{detail}"
        for kind in ("accumulator", "activation", "optimizerState", "weight")
        for detail in ("loadTileSet", "storageTileSet")
    ),
)


def unmodelled(given: SessionOptions) -> Iterator[str]:
    defaults = SessionOptions()
    for path in _UNMODELLED_DETAILS:
        if operator.attrgetter(path)(given) != operator.attrgetter(path)(defaults):
            yield path


def is_explicit(given: SessionOptions) -> bool:
    return given.useHostCopyOps and given.enableExplicitMainLoops


def _of_accumulation(given: SessionOptions, is_training: bool) -> Iterator[str]:
    if given.accumulationFactor > 1 and not given.enableGradientAccumulation:
        yield (
            "enableGradientAccumulation is false, but accumulationFactor > 1. "
            "Either enable gradient accumulation, or set the accumulation factor to 1"
        )
    if given.enableGradientAccumulation and not is_training:
        yield "Gradient Accumulation only available when training."
    if given.enableGradientAccumulation and given.enablePipelining and given.accumulationFactor == 1:
        yield "For pipelining, depth (gradient accumulation factor) must be more than 1"
    slices = given.batchSerializationSettings
    is_forward = slices.transformContext is BatchSerializationTransformContext.Forward
    if is_training and is_forward and slices.method is BatchSerializationMethod.Loop:
        yield "Loop batch serialization is only supported in BatchSerializationTransformContext::Bwd"


def _of_explicitness(given: SessionOptions) -> Iterator[str]:
    if given.enableExplicitMainLoops and not given.useHostCopyOps:
        yield "enableExplicitMainLoops requires useHostCopyOps."
    if given.aliasZeroCopy and given.enablePipelining and not is_explicit(given):
        yield "Alias zero copy is not supported with implicit pipelining."
    if given.aliasZeroCopy and not given.explicitRecomputation:
        yield "Alias zero copy is currently not supported with implicit recomputation."
    if given.createImplicitPipeliningFwdOnlyProgram:
        start = "Implicit pipelining forward-only program is not supported"
        if not given.enablePipelining:
            yield f"{start} without implicit pipelining."
        if is_explicit(given):
            yield f"{start} with explicit pipelining."
        if not given.enableGradientAccumulation:
            yield f"{start} without gradient accumulation."


def objections(given: SessionOptions, is_training: bool) -> Iterator[str]:
    """The schedule checks what holds for any front end."""
    yield from _of_accumulation(given, is_training)
    yield from _of_explicitness(given)
