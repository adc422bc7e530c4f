"""PopART's own sessions, which PopXL programs may import but cannot use."""

from ipusim import Error

__all__ = ["InferenceSession", "TrainingSession"]


class _Unsupported:
    def __init__(self, *_arguments: object, **_keywords: object) -> None:
        raise Error(f"popart.{type(self).__name__} is not supported: use popxl or ipusim.onnx_backend")


class InferenceSession(_Unsupported):
    pass


class TrainingSession(_Unsupported):
    pass
