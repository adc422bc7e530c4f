"""The vendor's optimizer classes. They translate names; the library checks the values and does the rest."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from ipusim._enums import DataType, _Choice
from ipusim._errors import Error, check, create, popart_runtime_error, suggestion
from ipusim._library import Pointer, encode, ffi, lib

_Pair: TypeAlias = tuple[float, bool]


class WeightDecayMode(_Choice):
    Decay = 0
    L2Regularization = 1


class SGDAccumulatorAndMomentum(_Choice):
    Combined = 0
    Separate = 1


class AdamMode(_Choice):
    Adam = 0
    AdamNoBias = 1
    AdaMax = 2
    Lamb = 3
    LambNoBias = 4


class AdaptiveMode(_Choice):
    AdaGrad = 0
    RMSProp = 1
    CenteredRMSProp = 2
    AdaDelta = 3


class OptimizerValue:
    """A number, and whether it is compiled into the program."""

    def __init__(self, val: float | _Pair = 0.0, isConst: bool = True) -> None:
        value, constant = val if isinstance(val, tuple) else (val, isConst)
        self._pair = float(np.float32(value)), bool(constant)

    def val(self) -> float:
        return self._pair[0]

    def isConst(self) -> bool:
        return self._pair[1]


class OptimizerValueMap:
    def __init__(self, default: _Pair) -> None:
        self._default = default

    def getDefault(self) -> OptimizerValue:
        return OptimizerValue(self._default)


@dataclass
class ClipNormSettings:
    """Weights whose gradients are scaled together, so that their joint norm is at most `maxNorm`."""

    weightIds: Sequence[str]
    maxNorm: float
    _is_all: bool = False

    @staticmethod
    def clipWeights(weightIds: Iterable[str], maxNorm: float) -> "ClipNormSettings":
        return ClipNormSettings(list(weightIds), maxNorm)

    @staticmethod
    def clipAllWeights(maxNorm: float) -> "ClipNormSettings":
        return ClipNormSettings([], maxNorm, True)


_SETTINGS = {
    "learningRate": "learning-rate",
    "weightDecay": "weight-decay",
    "velocityScaling": "velocity-scaling",
    "eps": "epsilon",
    "maxWeightNorm": "max-weight-norm",
    "lossScaling": "loss-scaling",
}


def _bits(dtype: DataType) -> int:
    sizes = {DataType.UNDEFINED: 0, DataType.FLOAT16: 16, DataType.FLOAT: 32}
    if dtype not in sizes:
        raise Error(f"An optimizer's tensors are FLOAT or FLOAT16, not {dtype}")
    return sizes[dtype]


def _pair(key: str, given: object) -> _Pair:
    if not (isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], numbers.Real | np.bool_)):
        raise Error(
            f"The optimizer's {key} must be a tuple of a number and whether it is constant, not {given!r}"
        )
    return float(bool(given[0]) if key == "nesterov" else given[0]), bool(given[1])


class Optimizer:
    # What can be set for one weight, and the constant that it is otherwise.
    _UNSET: ClassVar[dict[str, float]]

    def __init__(
        self,
        kind: str,
        values: Mapping[str, _Pair],
        form: Mapping[str, int],
        clips: Iterable[ClipNormSettings] = (),
    ) -> None:
        self._kind = kind
        self._form = {name: (float(value), True) for name, value in form.items()}
        self._clips = list(clips)
        keys = {f"default{name[0].upper()}{name[1:]}": name for name in self._UNSET if name != "nesterov"}
        keys |= {name: name for name in ("nesterov", "maxWeightNorm") if name in self._UNSET}
        self._defaults = {name: (value, True) for name, value in {**self._UNSET, "lossScaling": 1.0}.items()}
        self._defaults |= self._read(values, keys | {"lossScaling": "lossScaling"})
        self._specifics: dict[str, dict[str, _Pair]] = {}
        self._create({})

    def _read(self, values: Mapping[str, _Pair], keys: Mapping[str, str]) -> dict[str, _Pair]:
        for key in values:
            if key not in keys:
                raise Error(
                    f"Invalid {type(self).__name__} key, {key}, which is none of {', '.join(keys)}"
                    f"{suggestion(key, keys)}"
                )
        return {keys[key]: _pair(key, given) for key, given in values.items()}

    def _create(self, specifics: Mapping[str, Mapping[str, _Pair]]) -> Pointer:
        handle = create("ipu_optimizer", lib.ipu_optimizer_create, encode(self._kind))
        rows = [(encode(weight), values) for weight, values in specifics.items()]
        for weight, values in [(ffi.NULL, self._form | self._defaults), *rows]:
            for key, pair in values.items():
                check(lib.ipu_optimizer_set(handle, weight, encode(_SETTINGS.get(key, key)), *pair))
        for clip in self._clips:
            names = [ffi.new("char[]", encode(name)) for name in clip.weightIds]
            array = ffi.NULL if clip._is_all else ffi.new("char *[]", [*names, ffi.NULL])
            check(lib.ipu_optimizer_clip(handle, len(names), array, clip.maxNorm))
        return handle

    def _apply(self, schedule: Pointer) -> None:
        check(lib.ipu_schedule_set_optimizer(schedule, self._create(self._specifics)))

    def _update(self, schedule: Pointer, _old: object = None) -> None:
        check(lib.ipu_schedule_set_optimizer(schedule, self._create(self._specifics)), popart_runtime_error)

    def insertSpecific(self, id: str, pyd: Mapping[str, _Pair]) -> None:
        """Gives one weight values of its own. The keys have no "default" in front."""
        if id in self._specifics:
            raise Error(f"The optimizer already has specific values for {id}")
        values = {name: self._defaults[name] for name in self._UNSET}
        values |= self._read(pyd, {name: name for name in self._UNSET})
        self._create({id: values})
        self._specifics[id] = values

    def getLossScalingVal(self) -> float:
        return OptimizerValue(self._defaults["lossScaling"]).val()

    def learningRates(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["learningRate"])

    def weightDecays(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["weightDecay"])


class SGD(Optimizer):
    """Gradient descent, with momentum unless that is the constant 0."""

    _UNSET: ClassVar[dict[str, float]] = {
        "learningRate": 0.1,
        "weightDecay": 0.0,
        "momentum": 0.0,
        "dampening": 0.0,
        "velocityScaling": 1.0,
        "nesterov": 0.0,
    }

    def __init__(
        self,
        pyd: Mapping[str, _Pair],
        clip_norm_settings: Iterable[ClipNormSettings] = (),
        accumulatorAndMomentum: SGDAccumulatorAndMomentum = SGDAccumulatorAndMomentum.Combined,
        accumType: DataType = DataType.UNDEFINED,
        accl1Type: DataType = DataType.UNDEFINED,
        debugContext: object = "sgd",  # noqa: ARG002
    ) -> None:
        form = {
            "combined": SGDAccumulatorAndMomentum(accumulatorAndMomentum)
            is SGDAccumulatorAndMomentum.Combined,
            "accumulator-bits": _bits(accumType),
            "state1-bits": _bits(accl1Type),
        }
        super().__init__("sgd", pyd, form, clip_norm_settings)

    def momentums(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["momentum"])

    def dampenings(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["dampening"])

    def velocityScalings(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["velocityScaling"])

    def nesterov(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["nesterov"])


class ConstSGD(SGD):
    """SGD without momentum, whose values are all constant."""

    def __init__(
        self,
        learning_rate: float,
        weight_decay: float = 0.0,
        loss_scaling: float = 1.0,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
    ) -> None:
        values = {
            "defaultLearningRate": (learning_rate, True),
            "defaultWeightDecay": (weight_decay, True),
            "lossScaling": (loss_scaling, True),
        }
        super().__init__(values, clip_norm_settings)


class Adam(Optimizer):
    """Adam, AdamW, AdaMax and LAMB."""

    _UNSET: ClassVar[dict[str, float]] = {
        "learningRate": 0.1,
        "weightDecay": 0.0,
        "beta1": 0.9,
        "beta2": 0.999,
        "eps": 1e-6,
        "maxWeightNorm": 10.0,
    }

    def __init__(
        self,
        values: Mapping[str, _Pair],
        mode: AdamMode = AdamMode.Adam,
        weight_decay_mode: WeightDecayMode = WeightDecayMode.Decay,
        accum_type: DataType = DataType.UNDEFINED,
        accl1_type: DataType = DataType.FLOAT,
        accl2_type: DataType = DataType.FLOAT,
        clip_norm_settings: Iterable[ClipNormSettings] = (),
        scaled_optimizer_state: bool = False,
        debugContext: object = "adam",  # noqa: ARG002
    ) -> None:
        name = AdamMode(mode).name
        form = {
            "bias-correction": not name.endswith("NoBias"),
            "l2": WeightDecayMode(weight_decay_mode) is WeightDecayMode.L2Regularization,
            "scaled-state": bool(scaled_optimizer_state),
            "accumulator-bits": _bits(accum_type),
            "state1-bits": _bits(accl1_type),
            "state2-bits": _bits(accl2_type),
        }
        super().__init__(name.removesuffix("NoBias").lower(), values, form, clip_norm_settings)

    def beta1s(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["beta1"])

    def beta2s(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["beta2"])

    def epss(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["eps"])

    def maxWeightNorms(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["maxWeightNorm"])


class Adaptive(Optimizer):
    """AdaGrad, RMSProp and AdaDelta."""

    _UNSET: ClassVar[dict[str, float]] = {
        "learningRate": 0.01,
        "weightDecay": 0.0,
        "alpha": 0.99,
        "momentum": 0.0,
        "eps": 1e-6,
    }

    def __init__(
        self,
        values: Mapping[str, _Pair],
        mode: AdaptiveMode = AdaptiveMode.RMSProp,
        weight_decay_mode: WeightDecayMode = WeightDecayMode.Decay,
        accum_type: DataType = DataType.UNDEFINED,
        accl1_type: DataType = DataType.FLOAT,
        accl2_type: DataType = DataType.FLOAT,
        accl3_type: DataType = DataType.UNDEFINED,
        rmsprop_tf_variant: bool = False,
        debugContext: object = "adaptive",  # noqa: ARG002
    ) -> None:
        form = {
            "l2": WeightDecayMode(weight_decay_mode) is WeightDecayMode.L2Regularization,
            "accumulator-bits": _bits(accum_type),
            "state1-bits": _bits(accl1_type),
            "state2-bits": _bits(accl2_type),
            "state3-bits": _bits(accl3_type),
        }
        if rmsprop_tf_variant:
            form["tensorflow"] = 1
        super().__init__(AdaptiveMode(mode).name.lower().replace("centered", "centered-"), values, form)

    def alphas(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["alpha"])

    def momentums(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["momentum"])

    def epss(self) -> OptimizerValueMap:
        return OptimizerValueMap(self._defaults["eps"])
