"""Layer normalisation of rows that are spread over replicas."""

from .layer_norm_distributed import layer_norm_distributed

__all__ = ["layer_norm_distributed"]
