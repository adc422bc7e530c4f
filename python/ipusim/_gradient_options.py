"""The SessionOptions that say how gradients are scaled and reduced."""

from ._enums import GradientTensorTrackingMethod, MeanReductionStrategy, ReductionType
from ._errors import Error
from ._schedule import Schedule
from ._session_options import SessionOptions

FIELDS = {
    "accumulationAndReplicationReductionType",
    "automaticLossScalingSettings",
    "meanAccumulationAndReplicationReductionStrategy",
}
_MEANS = {MeanReductionStrategy.Post: 1, MeanReductionStrategy.Running: 2}


def set_up(schedule: Schedule, given: SessionOptions) -> None:
    if given.accumulationAndReplicationReductionType is ReductionType.Mean:
        schedule.set("mean", _MEANS[given.meanAccumulationAndReplicationReductionStrategy])
    scaling = given.automaticLossScalingSettings
    if not scaling.enabled:
        return
    method = scaling.gradientTensorTrackingMethod
    is_chosen = method is GradientTensorTrackingMethod.GradientsOfUserSpecifiedTensors
    if scaling.toTrackTensors is not None and not is_chosen:
        raise Error(
            "[AutomaticLossScale transform] toTrackTensors has been set, but gradientTensorTrackingMethod "
            "is not GradientsOfUserSpecifiedTensors"
        )
    if is_chosen and not scaling.toTrackTensors:
        raise Error(
            "[AutomaticLossScale transform] GradientsOfUserSpecifiedTensors needs some toTrackTensors"
        )
    if scaling.updatePeriod < 1:
        raise Error(
            f"automaticLossScalingSettings.updatePeriod must be at least 1, not {scaling.updatePeriod}"
        )
    schedule.set("loss-scale-period", scaling.updatePeriod, source="updatePeriod")
    schedule.set("loss-scale-tracking", int(method))
    schedule.set("loss-scale-edge", scaling.binEdgeLocation)
    schedule.set("loss-scale-threshold", scaling.thresholdUpperCountProportion)
    for name in scaling.toTrackTensors or ():
        schedule.set("loss-scale-tracked", True, name)


def check_tracked(schedule: Schedule, given: SessionOptions) -> None:
    """Once the schedule is built."""
    scaling = given.automaticLossScalingSettings
    unknown = [name for name in scaling.toTrackTensors or () if schedule.type_of(name) is None]
    if scaling.enabled and unknown:
        raise Error(
            "[PreAutomaticLossScale] Some of the tensors in the "
            "'automaticLossScalingSettings.toTrackTensors' "
            f"list do not exist in the model: {', '.join(unknown)}"
        )
