"""The vendor's graph rewrites, by name. ipusim's compiler has its own, so only InPlace has an effect."""

import enum
from collections.abc import Iterable

from ._errors import Error, suggestion


class PatternsLevel(enum.Enum):
    NoPatterns = 0
    Minimal = 1
    Default = 2
    All = 3


_MANDATORY = frozenset(
    """AbsGradOp AdamDecompose AdaptiveDecompose AllReduceToIdentity Atan2Arg0GradOp Atan2Arg1GradOp
    ConvDataGrad ConvFlipWeightsGradOp ConvTranspose CosGradOp CoshOp DecomposeBinaryConstScalar DivArg0GradOp
    DivArg1GradOp ExpGradOp Expm1GradOp FmodArg0GradOp Log1pGradOp LogGradOp LoopScanOut MatMulLhsGradOp
    MatMulOp MatMulRhsGradOp MulArgGradOp PowArg0GradOp PowArg1GradOp ReciprocalGradOp SGD0Decompose
    SGD1Decompose SGD2Decompose ScanToLoop SinGradOp SqrtGradOp SubtractArg1GradOp""".split()  # noqa: SIM905
)
_DEFAULT = _MANDATORY | frozenset(
    """ConvFlipWeightsDoubleFlip ExpandCast InPlace InitAccumulate LambSerialisedWeight NegativeOneScale
    NlllWithSoftmaxGradDirect OpToIdentity PackedDataBlock PadSum PostNRepl PreUniRepl
    RemoveUnnecessaryLossGradCast SoftmaxGradDirect SplitGradOpToConcat SplitOp SumToAdd
    TransposeToIdentityOrReshapePattern UpsampleToResize ViewSimplifyPattern
    ZerosLikeOpPattern""".split()  # noqa: SIM905
)
NAMES = _DEFAULT | {
    "LSTMOp",
    "Slice2SliceSubsample",
    "SplitGather",
    "TiedGather",
    "TiedGatherAccumulate",
    "UpdateInplacePrioritiesForIpu",
}
_LEVELS = dict(zip(PatternsLevel, (frozenset[str](), _MANDATORY, _DEFAULT, NAMES), strict=True))


def _known(name: str) -> str:
    if name not in NAMES:
        vendors_hint = ", did you mean InPlace?" if name == "Inplace" else ""
        raise Error(f"Unknown pattern {name}{vendors_hint or suggestion(name, sorted(NAMES))}")
    return name


def _switch(name: str) -> property:
    return property(lambda self: self.isPatternEnabled(name), lambda self, on: self.enablePattern(name, on))


class Patterns:
    """Made from a level, or from the names of all the patterns to enable."""

    def __init__(
        self,
        level: PatternsLevel | Iterable[str] = PatternsLevel.Default,
        patterns: Iterable[str] | None = None,
    ) -> None:
        chosen = level if patterns is None else patterns
        self._enabled = set(_LEVELS[chosen] if isinstance(chosen, PatternsLevel) else map(_known, chosen))

    def isPatternEnabled(self, name: str) -> bool:
        return _known(name) in self._enabled

    def enablePattern(self, name: str, enable: bool) -> "Patterns":
        if _known(name) in _MANDATORY and not enable:
            raise Error(f"Pattern '{name}' is mandatory and cannot be disabled")
        self._enabled = self._enabled | {name} if enable else self._enabled - {name}
        return self

    def enableRuntimeAsserts(self, enable: bool) -> "Patterns":  # noqa: ARG002
        """Every model compiles here without any pattern, so there is nothing to assert."""
        return self

    InPlace = _switch("InPlace")
    MatMulLhsGradOp = _switch("MatMulLhsGradOp")
    MatMulOp = _switch("MatMulOp")
    MatMulRhsGradOp = _switch("MatMulRhsGradOp")
    MulArgGradOp = _switch("MulArgGradOp")
    NlllWithSoftMaxGradDirect = _switch("NlllWithSoftmaxGradDirect")
    OpToIdentity = _switch("OpToIdentity")
    PostNRepl = _switch("PostNRepl")
    PreUniRepl = _switch("PreUniRepl")
    SoftMaxGradDirect = _switch("SoftmaxGradDirect")
    SubtractArg1GradOp = _switch("SubtractArg1GradOp")

    def __repr__(self) -> str:
        return f"Patterns({sorted(self._enabled)})"
